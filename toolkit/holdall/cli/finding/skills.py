"""`holdall skills`"""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from holdall.cli.common import (
    Command,
    brief,
    json_option,
    location_option,
    open_workspace,
    printable,
    say,
    say_json,
    say_table,
    workspace_option,
)

if TYPE_CHECKING:
    from holdall.skills import Skill, Skills, SkillSources

_DESCRIPTION_CHARACTERS = 80


def _source_options(command: Command) -> Command:
    also = click.option("--also", metavar="PATH|URL", multiple=True, help="Look here too. Repeatable.")
    home = click.option("--home", is_flag=True, help="Look in ~/.agents/skills and ~/.claude/skills too.")
    return also(home(command))


def _sources(also: tuple[str, ...], home: bool) -> "SkillSources":
    from holdall.skills import SkillSources

    return SkillSources(also, home)


def _open(also: tuple[str, ...] = (), home: bool = False) -> "Skills":
    """Skills are shared by all users."""
    return open_workspace(skills=_sources(also, home), whole=True).skills


@click.group()
@location_option
def skills() -> None:
    """List, write, check and install skills."""


@skills.command("list")
@json_option
@_source_options
@workspace_option
def list_(as_json: bool, also: tuple[str, ...], home: bool) -> None:
    """List the skills with the day each was last used, and say which files could not be loaded."""
    from holdall.search.usage import last_used

    workspace = open_workspace(skills=_sources(also, home))
    found = workspace.skills.list(manual=True)
    skipped = [problem for problem in workspace.skills.problems() if problem.skipped]
    used = last_used(workspace.files, found, workspace.timezone)

    if as_json:
        say_json([asdict(skill) | {"last_used": used.get(skill.name)} for skill in found])
    elif found:
        rows = [(skill.name, skill.folder, used.get(skill.name, "-"), _about(skill)) for skill in found]
        say_table(("NAME", "FOLDER", "LAST USED", "DESCRIPTION"), rows)
    elif not skipped:
        say("No skills. Start one with `holdall skills new`, or install some with `holdall skills add`.")

    for problem in skipped:
        say(str(problem), err=True)
    if skipped and not found:
        raise SystemExit(1)


def _about(skill: "Skill") -> str:
    description = brief(skill.description, _DESCRIPTION_CHARACTERS)
    if skill.manual:
        return f"(manual) {description}"
    return description


@skills.command()
@click.argument("name")
@json_option
@_source_options
@location_option
def show(name: str, as_json: bool, also: tuple[str, ...], home: bool) -> None:
    """Print a skill's instructions, and list its other files."""
    catalog = _open(also, home)
    skill = catalog.get(name)
    body = catalog.body(name)
    if as_json:
        say_json(asdict(skill) | {"body": body})
        return
    parts = (f"{skill.name} ({skill.path})", skill.description, body.strip(), catalog.appendix(skill.path))
    say("\n\n".join(part for part in parts if part))


@skills.command()
@click.argument("name")
@click.option("-d", "--description", help="For the menu. It is asked for if left out.")
@location_option
def new(name: str, description: str | None) -> None:
    """Start a skill in the workspace's skills folder."""
    from holdall.skills import manage

    try:
        description = description or click.prompt("What does it do, and when should it be used")
    except click.Abort:
        raise click.UsageError("Say what the skill does, and when to use it, with --description.") from None
    catalog = _open()
    path = manage.new(catalog, name, description)
    say(f"Write the instructions in {catalog.storage.local_path(path) or path}")


@skills.command()
@click.argument("names", nargs=-1)
@json_option
@_source_options
@location_option
def lint(names: tuple[str, ...], as_json: bool, also: tuple[str, ...], home: bool) -> None:
    """Check skills against the Agent Skills specification, and check their links. Exits with 1 on any problem."""
    from holdall.skills.lint import lint as find_problems

    problems = find_problems(_open(also, home), names)
    if as_json:
        say_json([problem._asdict() for problem in problems])
    else:
        say("\n".join(map(str, problems)) or "No problems.")
    if problems:
        raise SystemExit(1)


@skills.command()
@click.argument("source")
@click.argument("names", nargs=-1)
@click.option("--force", is_flag=True, help="Replace skills that are already there.")
@location_option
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
@location_option
def remove(name: str, yes: bool) -> None:
    """Delete a skill's folder. Of a linked skill, only the link goes."""
    from holdall.skills import manage

    catalog = _open()
    if not yes:
        click.confirm(printable(f"Delete {manage.real_place(catalog, name)} and all in it?"), abort=True)
    say(f"Removed {manage.remove(catalog, name)}")
