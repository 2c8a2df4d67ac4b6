"""`holdall trust`"""

import click

from holdall.cli.flags import chosen_workspace, location_option, workspace_location
from holdall.cli.printing import literal, say
from holdall.cli.settings import consent
from holdall.cli.settings.config import choose_files


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask. For scripts.")
@click.option("--forget", is_flag=True, help="Take the consent back.")
@location_option
def trust(yes: bool, forget: bool) -> None:
    """Show what this folder's holdall.toml and links ask for, and allow it until they change."""
    files = choose_files(click.get_current_context().meta.get("config"), chosen_workspace())
    values = files.values()
    location = workspace_location(values)
    petitions = [consent.for_links(location, consent.links_of(location, values))]
    if files.found:
        petitions.insert(0, consent.for_file(files.found))

    subject = literal(str(petitions[0].subject))
    if forget:
        for petition in petitions:
            petition.record.unlink(missing_ok=True)
        say(f"{subject} is no longer trusted.")
    elif not any(petition.requests for petition in petitions):
        say(f"{subject} asks for nothing that needs consent.")
    else:
        for petition in petitions:
            if petition.requests:
                consent.ask(petition, yes=yes)
        say(f"{subject} is trusted until it changes.")
