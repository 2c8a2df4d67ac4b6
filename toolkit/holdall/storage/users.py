"""The folder of each user: one name for each id, and a distinct one on every disk."""

import re
from hashlib import sha256
from urllib.parse import unquote

from holdall.errors import InvalidInput
from holdall.storage.backend import Backend
from holdall.storage.paths import STANDARD, join, name_of

MAX_FOLDER_NAME = 120
_ID_FILE = ".user-id"
"""Holds an id that is too long for the name of its folder."""

# Capitals and accents are escaped too, because some disks ignore the difference.
_ESCAPED = re.compile(rb"[^a-z0-9_@+.-]|^\.|\.\Z|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)).")
_SHORTENED = "~"


def user_folder(user: str) -> str:
    if not isinstance(user, str) or not user:
        raise InvalidInput(f"A user's id is a string that is not empty, and {user!r:.60} is not.")
    data = user.encode(errors="surrogatepass")
    folder = _ESCAPED.sub(lambda found: b"%%%02x" % found[0][0], data).decode()
    if len(folder) <= MAX_FOLDER_NAME:
        return folder
    return f"{folder[:40]}{_SHORTENED}{sha256(data).hexdigest()}"


def keep_long_id(users: Backend, user: str) -> None:
    """Store an id that its folder's name does not spell out, so that `stored_users` can give it back."""
    folder = user_folder(user)
    if _SHORTENED in folder and not users.stat(join(folder, _ID_FILE)):
        users.write(join(folder, _ID_FILE), user.encode(errors="surrogatepass"))


def is_foreign(users: Backend, folder: str) -> bool:
    """Whether a folder among the users' holds things, but none of the folders that Holdall would have made."""
    names = {f"/{name_of(info.path)}" for info in users.list(folder) if not name_of(info.path).startswith(".")}
    return bool(names) and names.isdisjoint(STANDARD)


def stored_users(users: Backend) -> list[str]:
    """The id of each user who has a folder. A folder that `user_folder` would not have named so is no user's."""
    found = []
    for info in users.list(""):
        if not info.is_dir:
            continue
        folder = name_of(info.path)
        try:
            if _SHORTENED in folder:
                user = users.read(join(folder, _ID_FILE)).decode(errors="surrogatepass")
            else:
                user = unquote(folder, errors="surrogatepass")
        except (FileNotFoundError, UnicodeError):
            continue
        if user and user_folder(user) == folder:
            found.append(user)
    return sorted(found)
