"""Files for the tests of coding agents."""

import os
from pathlib import Path


def add_skill(ws, name, more="", script=None):
    text = f"---\nname: {name}\ndescription: About {name}.\n{more}---\nFollow the steps.\n"
    ws.storage.write(f"/skills/{name}/SKILL.md", text.encode())
    if script:
        ws.storage.write(f"/skills/{name}/run.sh", script.encode())
        if path := ws.storage.local_path(f"/skills/{name}/run.sh"):
            os.chmod(path, 0o755)


def all_bytes(folder):
    return b"".join(data for data in snapshot(Path(folder)).values() if isinstance(data, bytes))


def snapshot(folder):
    """All that is under a folder, by relative path: a file's bytes, a link's target, or None for a folder."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            found[name] = os.readlink(path)
        else:
            found[name] = path.read_bytes() if path.is_file() else None
    return found
