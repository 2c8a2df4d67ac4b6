"""`holdall init`."""

from contextlib import suppress
from pathlib import Path

import click

from holdall.cli.common import command_line, location_option, open_workspace, say
from holdall.errors import Conflict
from holdall.storage.paths import FILES, MEMORIES, SKILLS

_MEMORY_PATH = f"{MEMORIES}/AGENTS.md"
_EMPTY_MEMORY = "# Memory\n\n## Preferences\n"
_NEXT_STEPS = """
  memories/AGENTS.md   is in every prompt: write your preferences there
  skills/              drop in any folder that has a SKILL.md, or: {holdall} skills new NAME
  files/               is where the agent writes

Next: {holdall} chat --model openai:MODEL"""


@click.command()
@click.argument("location", required=False)
@location_option
def init(location: str | None) -> None:
    """Make a workspace in LOCATION, a folder or URL. Nothing that is there is changed."""
    if location:
        click.get_current_context().meta["workspace"] = location
    workspace = open_workspace(whole=True)
    has_memory = any(info.path.lower() == _MEMORY_PATH.lower() for info in workspace.storage.list(MEMORIES))
    if not has_memory:
        with suppress(Conflict):  # Another process has just made it.
            workspace.storage.write(_MEMORY_PATH, _EMPTY_MEMORY.encode(), expect=None)
    for folder in (SKILLS, FILES):
        path = workspace.storage.local_path(folder)
        if path:  # Object stores have no empty folders.
            Path(path).mkdir(parents=True, exist_ok=True)
    say(f"The workspace is ready in {workspace.root.url}\n{_NEXT_STEPS.format(holdall=command_line())}")
