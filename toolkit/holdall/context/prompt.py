"""The fixed part of each request: instructions, the skills menu, memory and the tools."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict

from holdall import clock
from holdall.context.dates import day_of
from holdall.context.guide import guide
from holdall.context.meter import Meter, Size
from holdall.context.policy import PromptLimits
from holdall.context.toolbox import Toolbox
from holdall.context.window import Window
from holdall.events import Event, Notice
from holdall.messages import sendable
from holdall.request import ToolSpec
from holdall.workspace import Workspace

INSTRUCTIONS = "instructions"
SKILLS_MENU = "skills menu"
MEMORY = "memory"
_TOOLS = "tool definitions"
FRAME_OF_A_TOOL = 10
"""The tokens that a provider puts around each tool's definition."""
_SKILLS_ANNOUNCED = 10


class Prompt:
    """A part that has not changed keeps its text, and the size that the provider reported for it."""

    def __init__(self, workspace: Workspace, toolbox: Toolbox, meter: Meter) -> None:
        self.toolbox = toolbox
        self.instructions = ""
        """The caller's own."""
        self.sections = {INSTRUCTIONS: "", SKILLS_MENU: "", MEMORY: ""}
        """The system prompt, with its most stable part first."""
        self.tools: tuple[ToolSpec, ...] = ()
        self.sizes: dict[str, Size] = {}
        self._workspace = workspace
        self._meter = meter
        self._sources: dict[str, str] = {}
        self._warned: set[str] = set()
        self._skills: set[str] | None = None

    def read_workspace(self, window: Window, limits: PromptLimits, emit: Callable[[Event], None]) -> bool:
        """Take skills and memory as they are now. Return whether either has changed."""
        can_search = "search" in self.toolbox.built_in_names
        menu = self._workspace.skills.menu(limits.skills_menu, can_search=can_search)
        memory = self._workspace.memory.prompt(limits.memory, tuple(sorted(window.state.folders)))
        skills_changed = self._set(SKILLS_MENU, menu.text)
        memory_changed = self._set(MEMORY, memory.text)
        self.toolbox.offer_for_prompt(has_skills=bool(menu.text), has_memory=bool(memory.text))
        if skills_changed:
            self._announce_new_skills(emit)
        for warning in (*menu.warnings, *memory.warnings):
            if warning not in self._warned:
                self._warned.add(warning)
                emit(Notice(warning, warning=True))
        return skills_changed or memory_changed

    def describe_tools(self, window: Window) -> None:
        """Take the tools that are on offer now, and the guidance that goes with them."""
        tools = self.toolbox.specs
        if tools != self.tools or _TOOLS not in self.sizes:
            self.tools = tools
            written = json.dumps([asdict(spec) for spec in tools], ensure_ascii=False)
            self.sizes[_TOOLS] = self._meter.text(written, FRAME_OF_A_TOOL * len(tools), "tools")

        timezone = self._workspace.timezone
        first_day = day_of(window.state.began, timezone) or clock.today(timezone).isoformat()
        names = [spec.name for spec in tools]
        guidance = guide(names, self._workspace.mounted, first_day, on_stored_text=self.toolbox.offers_for_stored_text)
        parts = [self.instructions.strip(), self.toolbox.menu.text, guidance]
        self._set(INSTRUCTIONS, "\n\n".join(filter(None, parts)))

    def _set(self, section: str, text: str) -> bool:
        if text == self._sources.get(section):
            return False
        self._sources[section] = text
        self.sections[section] = sendable(text)
        self.sizes[section] = self._meter.text(text)
        return True

    def _announce_new_skills(self, emit: Callable[[Event], None]) -> None:
        before = self._skills
        self._skills = {skill.name for skill in self._workspace.skills.list()}
        new = sorted(self._skills - before) if before is not None else []
        if len(new) > _SKILLS_ANNOUNCED:
            new[_SKILLS_ANNOUNCED:] = ["..."]
        if new:
            emit(Notice(f"New skill: {', '.join(new)}"))


def system_prompt(sections: Sequence[str], window: Window) -> tuple[str, ...]:
    """The conversation's own system messages come first."""
    opening = [item.shown.text for item in window.opening]
    return tuple(text for text in (*opening, *sections) if text)
