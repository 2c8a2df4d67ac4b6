"""Writes docs/cli.md from the commands themselves: python -m tests.cli.reference"""

from pathlib import Path

import click

from holdall.cli import main

PAGE = Path(__file__).parents[2] / "docs/cli.md"
_TOP = """# Command reference

This page is generated from the commands: `python -m tests.cli.reference`. For guides, see
[the terminal](terminal.md) and [holdall.toml](configuration.md).
"""


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=110, help_option_names=["-h", "--help"])
    level = "###" if parent and parent.parent else "##"
    yield f"{level} {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from sections(command.get_command(context, inner), inner, context)


def page():
    return "\n".join([_TOP, *sections(main, "holdall")])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
