"""The things that `connect` adds to a client's files. Each can be found again, and taken out, after later edits."""

import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from holdall import jsonc
from holdall.errors import InvalidInput

_TOML_COMMENT = "# Added by `holdall connect`, and removed by `holdall disconnect`."
_TOML_HEADER = re.compile(r"\s*\[\[?\s*[\w\"'][^\]]*\]\]?\s*(#.*)?\s*")


@dataclass
class Addition:
    file: str
    path: list[str]
    """The keys that lead to it in the file."""
    value: Any

    def is_in(self, text: str) -> bool:
        raise NotImplementedError

    def is_holdalls_in(self, text: str) -> bool:
        """Whether what `text` has in its place was plainly written by `connect`."""
        raise NotImplementedError

    def add(self, text: str) -> str:
        raise NotImplementedError

    def remove(self, text: str) -> str:
        raise NotImplementedError

    def describe(self) -> str:
        return f"{'.'.join(self.path)}: {json.dumps(self.value, ensure_ascii=False)}"

    def containers(self) -> list["Container"]:
        """The objects and arrays that must exist before it can be added, the outermost first."""
        return []


class Member(Addition):
    """A named value in a JSON object."""

    def is_in(self, text: str) -> bool:
        return value_at(read_json(text, self.file), self.path) is not None

    def is_holdalls_in(self, text: str) -> bool:
        return bool(value_at(read_json(text, self.file), self.path) == self.value)

    def add(self, text: str) -> str:
        parent = value_at(read_json(text, self.file), self.path[:-1])
        if not isinstance(parent, dict):
            raise InvalidInput(f"In {self.file}, {'.'.join(self.path[:-1])} should be an object. Nothing was changed.")
        if self.path[-1] in parent:  # it is null
            text = jsonc.remove(text, self.path)
        return jsonc.insert(text, self.path[:-1], self.value, self.path[-1])

    def remove(self, text: str) -> str:
        return jsonc.remove(text, self.path)

    def containers(self) -> list["Container"]:
        return [Container(self.file, self.path[:depth], {}) for depth in range(1, len(self.path))]


class Container(Member):
    """An object or array that was made to hold an addition. It stays if the user has put something in it."""

    def remove(self, text: str) -> str:
        if value_at(read_json(text, self.file), self.path):
            return text
        return super().remove(text)


class Item(Member):
    """A value in a JSON array."""

    def is_in(self, text: str) -> bool:
        return self.place_in(text) is not None

    def add(self, text: str) -> str:
        return jsonc.insert(text, self.path, self.value)

    def remove(self, text: str) -> str:
        return jsonc.remove(text, [*self.path, *(self.place_in(text) or ())])

    def containers(self) -> list[Container]:
        return [*super().containers(), Container(self.file, self.path, [])]

    def place_in(self, text: str) -> list[jsonc.Key] | None:
        """The keys that lead to it from its array."""
        return self._place(self._items(text))

    def _items(self, text: str) -> list[Any]:
        items = value_at(read_json(text, self.file), self.path)
        if items is not None and not isinstance(items, list):
            raise InvalidInput(f"In {self.file}, {'.'.join(self.path)} should be a list. Nothing was changed.")
        return items or []

    def _place(self, items: list[Any]) -> list[jsonc.Key] | None:
        return [items.index(self.value)] if self.value in items else None


class Hook(Item):
    """A group with one command in a list of hooks. It is known by its command, whatever else the user changes."""

    def is_holdalls_in(self, text: str) -> bool:
        return self.is_in(text)

    def describe(self) -> str:
        return f"{'.'.join(self.path)} runs: {self._command}"

    @property
    def _command(self) -> str:
        return str(self.value["hooks"][0]["command"])

    def _place(self, items: list[Any]) -> list[jsonc.Key] | None:
        for group_index, group in enumerate(items):
            hooks = value_at(group, ["hooks"]) or []
            for index, hook in enumerate(hooks):
                if value_at(hook, ["command"]) == self._command:
                    return [group_index] if len(hooks) == 1 else [group_index, "hooks", index]
        return None


class Table(Addition):
    """A table at the end of a TOML file."""

    def is_in(self, text: str) -> bool:
        return value_at(read_toml(text, self.file), self.path) is not None

    def is_holdalls_in(self, text: str) -> bool:
        return bool(value_at(read_toml(text, self.file), self.path) == self.value)

    def add(self, text: str) -> str:
        added = text + self._text(text)
        try:
            read_toml(added, self.file)
        except InvalidInput:
            raise InvalidInput(
                f"{self.file} has {self.path[0]} as an inline table, to which nothing can be added. "
                f"Write each of its entries as a table of its own: [{self.path[0]}.NAME]. Nothing was changed."
            ) from None
        return added

    def remove(self, text: str) -> str:
        expected = self._without_own(read_toml(text, self.file))
        for shorter in (text.replace(self._text(text), "", 1), self._without_own_lines(text)):
            with suppress(InvalidInput):
                if not self.is_in(shorter) and self._without_own(read_toml(shorter, self.file)) == expected:
                    return shorter
        raise InvalidInput(
            f"{'.'.join(self.path)} in {self.file} has been rewritten. Remove it by hand, and try again."
        )

    def _text(self, document: str) -> str:
        lines = [_TOML_COMMENT, f"[{'.'.join(self.path)}]"]
        lines += [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in self.value.items()]
        newline = "\r\n" if "\r\n" in document else "\n"
        return newline + newline.join(lines) + newline

    def _without_own(self, settings: dict[str, Any]) -> dict[str, Any]:
        outer, name = self.path
        others = {key: value for key, value in settings.get(outer, {}).items() if key != name}
        return {**settings, outer: others}

    def _without_own_lines(self, text: str) -> str:
        """Leave out the table and those under it. The user's comments stay."""
        kept = []
        is_own = False
        for line in text.splitlines(keepends=True):
            if _TOML_HEADER.fullmatch(line):
                keys = re.findall(r"[\w-]+", line.partition("]")[0])
                is_own = keys[: len(self.path)] == self.path
            is_setting = bool(line.strip()) and not line.lstrip().startswith("#")
            if not (is_own and is_setting) and line.strip() != _TOML_COMMENT:
                kept.append(line)
        return "".join(kept)


class WholeFile(Addition):
    """A file that is all Holdall's."""

    def is_in(self, text: str) -> bool:
        return bool(text)

    def is_holdalls_in(self, text: str) -> bool:
        return text.startswith(str(self.value).partition("\n")[0])

    def add(self, text: str) -> str:
        return str(self.value)

    def remove(self, text: str) -> str:
        return ""

    def describe(self) -> str:
        return str(self.value).partition("\n")[0].lstrip("/# ")


KINDS = {kind.__name__: kind for kind in (Member, Container, Item, Hook, Table, WholeFile)}


def read_json(text: str, file: str) -> dict[str, Any]:
    try:
        settings = jsonc.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{file} is not valid JSON: {error}. Nothing was changed.") from None
    if not isinstance(settings, dict):
        raise InvalidInput(f"{file} should hold a JSON object. Nothing was changed.")
    return settings


def read_toml(text: str, file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{file} is not valid TOML: {error}. Nothing was changed.") from None


def value_at(settings: Any, path: Sequence[str]) -> Any:
    """None if there is none."""
    for key in path:
        if not isinstance(settings, dict):
            return None
        settings = settings.get(key)
    return settings
