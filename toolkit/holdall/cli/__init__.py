"""The `holdall` command. A command's module is imported only when it is used, so that help is instant."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from holdall.cli import agents, clients, finding, measuring, remembering, settings, terminal, upkeep
from holdall.cli.common import config_option, printable, workspace_option
from holdall.errors import HoldallError

# Each subject is a folder that lists its commands. A command is the function of its name, in the module of its name.
_SUBJECTS = (terminal, agents, remembering, finding, measuring, clients, upkeep, settings)
COMMANDS = {name: summary for subject in _SUBJECTS for name, summary in subject.COMMANDS.items()}


class _Commands(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        """On Windows, click would expand variables even in a quoted prompt, and so send a key to the model."""
        return super().main(*arguments, **{"windows_expand_args": False, **settings})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for subject in _SUBJECTS:
            if cmd_name in subject.COMMANDS:
                module = import_module(f"{subject.__name__}.{cmd_name}")
                command: click.Command = getattr(module, cmd_name)
                return command
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([*COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # which click ends quietly
        except (HoldallError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="holdall")
@config_option
@workspace_option
def main() -> None:
    """Keep long-running agents inside their context window, on plain files, with nothing lost."""
    import logging

    class Printable(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return printable(super().format(record))

    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe's usual encoding on Windows cannot hold every answer
    if logging.lastResort:  # a warning may quote a file's name or a server's words
        logging.lastResort.setFormatter(Printable())
