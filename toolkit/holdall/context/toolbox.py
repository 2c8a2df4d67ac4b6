"""Which tools a request describes. Each is paid for on every call, so it is offered only once it can be of use.

Changing the list empties the provider's cache. So a tool that was offered stays, and the list grows at moments when
the cache is small or lost anyway, unless the model needs the tool at once. Any tool runs when it is called by name.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from weakref import WeakKeyDictionary

from holdall.context import policy
from holdall.context.items import Item, arguments_of
from holdall.context.policy import PromptLimits
from holdall.context.tool_menu import LOAD_TOOLS, ToolMenu, size_of
from holdall.context.window import Window
from holdall.request import ToolSpec
from holdall.storage.paths import FILES, HISTORY
from holdall.workspace import Workspace

_FROM_THE_START = ("write_file", "remember")
_FOR_STORED_TEXT = ("read_file", "grep", "query", "search", "pin", "todo", "compact")
_FOR_FILES = ("read_file", "edit_file", "ls", "glob", "grep", "query", "search")
_FOR_SKILLS = ("read_file", "ls", "search")
_FOR_MEMORY = ("read_file", "search")
_FOR_OTHER_CONVERSATIONS = ("read_file", "grep", "search")
_WORD = re.compile(r"\w+")

_seen_in: "WeakKeyDictionary[Workspace, set[str]]" = WeakKeyDictionary()
"""The folders of each workspace that have held something, so that a server lists them only until they do."""


class Toolbox:
    def __init__(self, workspace: Workspace, folder: str) -> None:
        self.on_demand: list[str] = []
        """The built-in tools and the tools on the menu that are offered, in the order in which they came."""
        self.menu = ToolMenu()
        self._workspace = workspace
        self._folder = folder
        self._built_in: dict[str, ToolSpec] = {}
        self._own: tuple[ToolSpec, ...] = ()
        self._always: frozenset[str] = frozenset()
        self._own_names: set[str] = set()
        self._has_looked = False

    @property
    def built_in_names(self) -> Collection[str]:
        """All that are not excluded, whether or not they are offered yet."""
        return self._built_in.keys()

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        built_in = [spec for name, spec in self._built_in.items() if self._is_offered(name)]
        own = [spec for spec in self._own if spec.name not in self.menu]
        loaded = [self.menu[name] for name in self.on_demand if name in self.menu]
        # A request with no tools at all would be taken for a summary's.
        fallback = [spec for name, spec in self._built_in.items() if name != LOAD_TOOLS][:1]
        return tuple([*built_in, *own, *loaded] or fallback)

    def set_built_in(self, specs: Iterable[ToolSpec]) -> None:
        self._built_in = {spec.name: spec for spec in specs}

    def set_own(self, specs: Sequence[ToolSpec], always: Collection[str], limits: PromptLimits) -> bool:
        """Take the caller's tools, and say if they changed. Past their budget, all but `always` go on the menu."""
        if tuple(specs) == self._own and frozenset(always) == self._always:
            return False
        self._own = tuple(specs)
        self._always = frozenset(always)
        self._own_names = {spec.name for spec in specs}
        listed = [spec for spec in specs if spec.name not in always]
        is_large = sum(map(size_of, listed)) > limits.tools
        has_menu = is_large and len(listed) > policy.FEW_TOOLS and LOAD_TOOLS in self._built_in
        self.menu = ToolMenu(listed if has_menu else (), for_text=limits.tool_menu, for_loaded=limits.tools)
        return True

    def resume(self, window: Window) -> None:
        """Offer what the conversation's last request did."""
        self.on_demand = list(window.state.tools)
        self._has_looked = False

    def offer_what_is_needed(self, window: Window) -> None:
        """Add what the model needs for its next step, whatever that costs the cache."""
        if window.has_stored_text:
            self.offer_for_stored_text()
        unseen = window.items[window.last_reply + 1 :]
        self._load_from_menu(unseen)
        is_told_of_files = any(map(_mentions_files, unseen))
        if not self._has_looked or is_told_of_files or window.is_at_new_turn:
            self.offer_what_is_useful(window)

    def offer_what_is_useful(self, window: Window) -> None:
        """Add the tools for whatever the workspace holds by now."""
        self._has_looked = True
        self._offer(_FROM_THE_START)
        if self._lacks(_FOR_FILES) and (self._workspace.mounted or window.state.written or self._has_entries(FILES)):
            self._offer(_FOR_FILES)
        if self._lacks(_FOR_OTHER_CONVERSATIONS) and self._has_entries(HISTORY):
            self._offer(_FOR_OTHER_CONVERSATIONS)

    @property
    def offers_for_stored_text(self) -> bool:
        return not self._lacks(_FOR_STORED_TEXT)

    def offer_for_stored_text(self) -> None:
        self._offer(_FOR_STORED_TEXT)

    def offer_for_prompt(self, *, has_skills: bool, has_memory: bool) -> None:
        if has_skills:
            self._offer(_FOR_SKILLS)
        if has_memory:
            self._offer(_FOR_MEMORY)

    def offer_named_in(self, text: str) -> None:
        """Instructions that say "keep a list with todo" must find that tool there."""
        words = set(_WORD.findall(text))
        self._offer([name for name in self._built_in if name in words])

    def _is_offered(self, name: str) -> bool:
        if name in self._own_names:
            return False  # The caller's tool of that name takes its place.
        if name == LOAD_TOOLS:
            return bool(self.menu)
        return name in self.on_demand

    def _lacks(self, names: Iterable[str]) -> bool:
        return any(name in self._built_in and name not in self.on_demand for name in names)

    def _offer(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._built_in and name not in self.on_demand:
                self.on_demand.append(name)

    def _load_from_menu(self, results: Sequence[Item]) -> None:
        if not self.menu:
            return
        asked: list[object] = []
        for call in (item.call for item in results if item.call):
            names = arguments_of(call).get("names") if call.name == LOAD_TOOLS else [call.name]
            asked += names if isinstance(names, list) else []
        if set(self.menu.loadable(asked)) <= set(self.on_demand):
            return
        # The cache is lost now anyway, so this is the time to put the oldest back on the menu.
        staying = self.menu.loadable([*asked, *reversed(self.on_demand)])
        built_in = [name for name in self.on_demand if name not in self.menu]
        self.on_demand = [*built_in, *reversed(staying)]

    def _has_entries(self, folder: str) -> bool:
        seen = _seen_in.setdefault(self._workspace, set())
        if folder not in seen:
            paths = [info.path for info in self._workspace.files.list(folder)]
            if any(path != self._folder and "/." not in path for path in paths):
                seen.add(folder)
        return folder in seen


def _mentions_files(item: Item) -> bool:
    """Whether a tool of the caller's may have saved a file for the model. What the model wrote itself, it knows."""
    return item.call is not None and not item.path and f"{FILES}/" in item.shown.text
