"""`holdall skills`"""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.common import json_option, open_workspace, printable, say, say_json, say_table, workspace_option

if TYPE_CHECKING:
    from holdall.skills import Skills


def _source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    also = click.option("--also", metavar="PATH|URL", multiple=True, help="Look here too. Repeatable.")
    home = click.option("--home", is_flag=True, help="Look in ~/.agents/skills and ~/.claude/skills too.")
    return also(home(workspace_option(command)))


def _open(also: tuple[str, ...] = (), home: bool = False) -> "Skills":
    from holdall.skills import SkillSources

    return open_workspace(skills=SkillSources(also, home)).skills


@click.group()
@workspace_option
def skills() -> None:
    """List, write, check and install skills."""


@skills.command("list")
@json_option
@_source_options
def list_(as_json: bool, also: tuple[str, ...], home: bool) -> None:
    """List the skills, and say which files could not be loaded."""
    found = (catalog := _open(also, home)).list(manual=True)
    skipped = [problem for problem in catalog.problems() if problem.skipped]
    if as_json:
        say_json([asdict(skill) for skill in found])
    elif found:
        rows = ((s.name, s.folder, "(manual) " * s.manual + s.description[:80]) for s in found)
        say_table(("NAME", "FOLDER", "DESCRIPTION"), rows)
    elif not skipped:
        say("No skills. Start one with `holdall skills new`, or install some with `holdall skills add`.")
    for problem in skipped:
        say(str(problem), err=True)
    raise SystemExit(1 if skipped and not found else 0)


@skills.command()
@click.argument("name")
@json_option
@_source_options
def show(name: str, as_json: bool, also: tuple[str, ...], home: bool) -> None:
    """Print a skill's instructions, and list its other files."""
    skill = (catalog := _open(also, home)).get(name)
    if as_json:
        say_json(asdict(skill) | {"body": catalog.body(name)})
    else:
        title, body = f"{skill.name} ({skill.path})", catalog.body(name).strip()
        parts = title, skill.description, body, catalog.appendix(skill.path)
        say("\n\n".join(filter(None, parts)))


@skills.command()
@click.argument("name")
@click.option("-d", "--description", help="For the menu. It is asked for if left out.")
@workspace_option
def new(name: str, description: str | None) -> None:
    """Start a skill in the workspace's skills folder."""
    from holdall.skills import manage

    try:
        description = description or click.prompt("What does it do, and when should it be used")
    except click.Abort:
        raise click.UsageError("Say what the skill does, and when to use it, with --description.") from None
    path = manage.new(catalog := _open(), name, description)
    say(f"Write the instructions in {catalog.storage.local_path(path) or path}")


@skills.command()
@click.argument("names", nargs=-1)
@json_option
@_source_options
def lint(names: tuple[str, ...], as_json: bool, also: tuple[str, ...], home: bool) -> None:
    """Check skills against the Agent Skills specification, and check their links. Exits with 1 on any problem."""
    from holdall.skills.lint import lint

    problems = lint(_open(also, home), names)
    if as_json:
        say_json([problem._asdict() for problem in problems])
    else:
        say("\n".join(map(str, problems)) or "No problems.")
    raise SystemExit(1 if problems else 0)


@skills.command()
@click.argument("source")
@click.argument("names", nargs=-1)
@click.option("--force", is_flag=True, help="Replace skills that are already there.")
@workspace_option
def add(source: str, names: tuple[str, ...], force: bool) -> None:
    """Install skills from a folder, a zip, a git repository (URL#branch) or an fsspec URL: those named, or all."""
    from holdall.skills import manage

    added = manage.add(_open(), source, names, force=force)
    for folder in added.folders:
        say(f"Added {folder}")
    for problem in added.skipped:
        say(str(problem), err=True)


@skills.command()
@click.argument("name")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@workspace_option
def remove(name: str, yes: bool) -> None:
    """Delete a skill's folder. Of a linked skill, only the link goes."""
    from holdall.skills import manage

    folder = (catalog := _open()).get(name).folder
    if yes or click.confirm(printable(f"Delete {folder} and all in it?"), abort=True):
        say(f"Removed {manage.remove(catalog, name)}")
