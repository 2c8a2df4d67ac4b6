"""Many tools as a short list in the system prompt, from which the model loads those that it needs."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict

from holdall import tokens
from holdall.errors import ToolError
from holdall.request import ToolSpec

LOAD_TOOLS = "load_tools"
_OPENING = f"# More tools\nCall {LOAD_TOOLS} with the names of those you need. You can call them from the next step on."
_LINE_CHARACTERS = 100
_MOST_MATCHES = 12
_WORD = re.compile(r"[^\W_]+")


class ToolMenu(dict[str, ToolSpec]):
    """The tools by name. `text` is the section of the system prompt."""

    def __init__(self, specs: Iterable[ToolSpec] = (), *, for_text: int = 0, for_loaded: int = 0) -> None:
        super().__init__({spec.name: spec for spec in specs})
        self.text = self._render(for_text) if self else ""
        self.for_loaded = for_loaded
        """The tokens that the definitions of all loaded tools may take."""

    def loadable(self, names: Iterable[object]) -> list[str]:
        """Those of `names`, as the model gave them, that are on the menu and fit together. The first always does."""
        chosen: list[str] = []
        room = self.for_loaded
        for name in names:
            if isinstance(name, str) and name in self and name not in chosen:
                room -= size_of(self[name])
                if room >= 0 or not chosen:
                    chosen.append(name)
        return chosen

    def answer(self, names: list[str]) -> str:
        """What `load_tools` tells the model. Anything that is not a tool's name is searched for."""
        if not names:
            raise ToolError("Give the names of tools, or words to search for.")
        lines = []
        if loaded := self.loadable(names):
            lines.append(f"Loaded: {', '.join(loaded)}.")
        if too_many := [name for name in names if name in self and name not in loaded]:
            lines.append(f"There was no room for the last {len(too_many)}. Load each when you need it.")
        for words in names:
            if words in self:
                continue
            if found := self._search(words):
                lines += [f"No tool is named {words!r}. These come closest; load one by its name:", *found]
            else:
                lines.append(f"No tool on the menu matches {words!r}.")
        return "\n".join(lines)

    def _search(self, query: str) -> list[str]:
        words = set(_WORD.findall(query.casefold()))

        def score(spec: ToolSpec) -> int:
            in_name = sum(word in spec.name.casefold() for word in words)
            in_description = sum(word in spec.description.casefold() for word in words)
            return 2 * in_name + in_description

        best = sorted(filter(score, self.values()), key=score, reverse=True)
        return [_line(spec) for spec in best[:_MOST_MATCHES]]

    def _render(self, budget: int) -> str:
        with_lines = "\n".join([_OPENING, *map(_line, self.values())])
        if tokens.count(with_lines) <= budget:
            return with_lines
        opening = f"{_OPENING} Give it a few words in place of a name to see what the matching tools do."
        names = " ".join(self)
        if tokens.count(names) <= budget:
            return f"{opening}\n{names}"
        listed = tokens.cut(names, budget).split()[:-1]
        return f"{opening}\n{' '.join(listed)}\n({len(self) - len(listed):,} more are found only by words.)"


def size_of(spec: ToolSpec) -> int:
    return tokens.count(json.dumps(asdict(spec), ensure_ascii=False))


def _line(spec: ToolSpec) -> str:
    first_sentence = " ".join(spec.description.split()).partition(". ")[0]
    return f"- {spec.name}: {first_sentence[:_LINE_CHARACTERS]}".rstrip(": ")
