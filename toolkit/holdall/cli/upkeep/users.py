"""`holdall users`."""

import click

from holdall.cli.common import can_ask, json_option, literal, location_option, open_workspace, say, say_json


@click.group()
@location_option
def users() -> None:
    """List and delete users. To copy one out, use `holdall copy --user`."""


@users.command("list")
@json_option
@location_option
def list_(as_json: bool) -> None:
    """List the users who have stored something."""
    names = open_workspace(whole=True).users()
    if as_json:
        say_json(names)
    elif names:
        say("\n".join(map(literal, names)))
    else:
        say("No users.", err=True)


@users.command()
@click.argument("name")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even at a terminal.")
@location_option
def delete(name: str, yes: bool) -> None:
    """Delete a user for good: their memory, files and conversations, and this machine's index of them."""
    ws = open_workspace(whole=True)
    if not yes and can_ask() and name in ws.users():
        click.confirm(f"Delete all that {literal(name)} has stored?", abort=True)
    ws.delete_user(name)
    say(f"Deleted {literal(name)}")
