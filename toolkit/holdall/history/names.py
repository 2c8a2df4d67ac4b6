"""A conversation's name, and the name of its folders."""

from urllib.parse import quote, unquote

from holdall.errors import InvalidInput

MAX_NAME_BYTES = 240


def folder_name(session: str) -> str:
    """A session's name as one safe path segment. `session_name` undoes it."""
    folder = "".join(_escaped(character) for character in session)
    if folder.startswith("."):
        folder = "%2E" + folder[1:]
    if not 0 < len(folder.encode()) <= MAX_NAME_BYTES:
        raise InvalidInput(f"A session's name takes 1 to {MAX_NAME_BYTES} bytes, and {session!r:.60} does not.")
    return folder


def session_name(folder: str) -> str:
    return unquote(folder.rpartition("/")[2], errors="surrogatepass")


def _escaped(character: str) -> str:
    if character.isalnum():
        return character
    return quote(character, safe="@+=", errors="surrogatepass")
