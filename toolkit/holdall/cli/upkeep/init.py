"""holdall init"""

from contextlib import suppress
from pathlib import Path

import click

from holdall.cli.common import command_line, open_workspace, say, workspace_option
from holdall.errors import Conflict
from holdall.storage.paths import FILES, MEMORIES, SKILLS

_PAGE = f"{MEMORIES}/AGENTS.md"
_MEMORY = "# Memory\n\n## Preferences\n"
_NEXT = """
  memories/AGENTS.md   is in every prompt: write your preferences there
  skills/              drop in any folder that has a SKILL.md, or: {holdall} skills new NAME
  files/               is where the agent writes

Next: {holdall} chat --model openai:MODEL"""


@click.command()
@click.argument("location", required=False)
@workspace_option
def init(location: str | None) -> None:
    """Make a workspace in LOCATION, a folder or URL. Nothing that is there is changed."""
    if location:
        click.get_current_context().meta["workspace"] = location
    workspace = open_workspace()
    with suppress(Conflict):
        if not any(info.path.lower() == _PAGE.lower() for info in workspace.storage.list(MEMORIES)):
            workspace.storage.write(_PAGE, _MEMORY.encode(), expect=None)
    for folder in (SKILLS, FILES):
        if path := workspace.storage.local_path(folder):  # object stores have no empty folders
            Path(path).mkdir(parents=True, exist_ok=True)
    say(f"The workspace is ready in {workspace.root.url}\n{_NEXT.format(holdall=command_line())}")
