"""Which folders make up a workspace, and who may read and write them."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from holdall.errors import InvalidInput
from holdall.storage.backend import Backend
from holdall.storage.connect import Location, connect, store_kind
from holdall.storage.files import Exclusion, Files
from holdall.storage.globs import escape
from holdall.storage.mount import Mount
from holdall.storage.paths import (
    BORROWED,
    CHANGES,
    FILES,
    HISTORY,
    MEMORIES,
    RESULTS,
    SKILLS,
    STANDARD,
    USERS,
    fold,
    join,
    name_of,
    native_within,
    normalise,
    relative,
    within,
)

MountSpec: TypeAlias = "Location | Mount"
Options: TypeAlias = Mapping[str, Any] | None

_RECORDS = (HISTORY, RESULTS)
"""Wherever these are, the program writes them and the agent does not."""
_PERSONAL = (MEMORIES, FILES, *_RECORDS)
"""Each user has their own."""
_BOOKKEEPING = (".prompts", ".clients")
"""Folders in the history that the agent must not see. Stored prompts hold facts that have been forgotten since."""


@dataclass(frozen=True)
class Layout:
    root: Backend
    """The folder of the shared space, or of one user."""
    shared_root: Backend
    """Where the operator's skills and instructions are."""
    users: Backend
    """The folder that has a folder for each user."""
    agent: Mapping[str, Mount]
    """The mounts with the agent's rights."""
    owner: Mapping[str, Mount]
    """The same with the program's rights."""
    off_limits: tuple[str, ...]
    """The URLs of the folders that are someone else's."""

    def agent_files(self, on_removal: Callable[[str], None], exclusion: Exclusion | None) -> Files:
        reserved = {at: self.agent[at].backend.url for at in STANDARD if at != FILES}
        for path in BORROWED.values():
            reserved[path] = self.shared_root.folder(path).url
        reserved[USERS] = self.users.url
        return Files(self.agent, reserved, on_removal=on_removal, exclusion=exclusion)

    def owner_files(self, on_removal: Callable[[str], None]) -> Files:
        memories = self.owner[MEMORIES].backend
        changes = memories.folder(name_of(CHANGES), private=True)
        place = join(memories.url, name_of(CHANGES))
        if changes.url != place:
            raise InvalidInput(f"{place} is a link to {changes.url}, and records are not kept there. Remove the link.")
        return Files(self.owner, private=[self.owner[RESULTS].backend, changes], on_removal=on_removal)

    def confined(self, spec: MountSpec) -> Mount:
        """One more folder for the agent, which shows nothing that is someone else's."""
        mount = _as_mount(spec)
        return _seal(replace(mount, location=mount.backend), self.off_limits)

    def for_user(self, folder: str) -> "Layout":
        """A user gets standard folders of their own. All else is shared, and so is read-only."""
        root = self.users.folder(folder)
        if root.url != join(self.users.url, folder) or unsafe_links(root.local_path("")):
            raise InvalidInput(f"{join(self.users.url, folder)} is a link, or has a link for a standard folder.")
        own = [at for at in _PERSONAL if self.owner[at].writable]
        shared_data = [self.owner[at].backend.url for at in own]
        agent = {}
        owner = {}
        for at, mount in self.agent.items():
            if at in own:
                backend = root.folder(name_of(at))
                agent[at] = replace(mount, location=backend)
                owner[at] = Mount(backend, writable=True, hide=())
            else:
                agent[at] = owner[at] = _seal(replace(mount, writable=False), shared_data)
        return Layout(root, self.shared_root, self.users, agent, owner, (*self.off_limits, *shared_data))


def lay_out(location: Location, options: Options, specs: Mapping[str, MountSpec], users: "Location | None") -> Layout:
    root = _require_folder(connect(location, options))
    given = {normalise(at): _as_mount(spec) for at, spec in specs.items()}
    places = [location, *(mount.location for mount in given.values()), users]
    options_for = _options_by_place(root, options, places)
    given = {at: _connected(at, mount, options_for(mount.location)) for at, mount in given.items()}

    if users is None:
        _refuse_unsafe_links(root, placed=given)
        users_folder = root.folder(USERS, private=True)
    else:
        _refuse_unsafe_links(root, placed=[*given, f"/{USERS}"])
        users_folder = _require_folder(connect(users, options_for(users))).folder("", private=True)
    for at, mount in given.items():
        if within(fold(mount.backend.url), fold(users_folder.url)) and not within(root.url, users_folder.url):
            raise InvalidInput(f"{at} would show users' own files to everyone. Use workspace.user(name) for those.")

    skills = root.folder(name_of(SKILLS))
    agent = {
        SKILLS: Mount(skills, linked=skills.url != join(root.url, name_of(SKILLS))),
        MEMORIES: Mount(root.folder(name_of(MEMORIES)), writable=True),
        FILES: Mount(root.folder(name_of(FILES)), writable=True),
    }
    owner = {at: replace(mount, writable=True, hide=()) for at, mount in agent.items()}
    agent.update(given)
    owner.update(given)
    for at in _RECORDS:
        backend = root.folder(name_of(at), private=True)
        if at in given:
            backend = given[at].backend.folder("", private=True)
        agent[at] = Mount(backend, hide=())
        owner[at] = Mount(backend, writable=True, hide=())

    # The record of memory's changes is sealed so that no search brings back what was forgotten.
    changes = join(agent[MEMORIES].backend.url, name_of(CHANGES))
    history = agent[HISTORY].backend.url
    for at in agent:
        agent[at] = _seal(agent[at], [changes, users_folder.url])
        agent[at] = _seal_names(agent[at], history, _BOOKKEEPING)
        owner[at] = _seal(owner[at], [users_folder.url])
    return Layout(root, root, users_folder, agent, owner, (users_folder.url,))


def unsafe_links(folder: str | os.PathLike[str] | None) -> dict[str, str]:
    """The standard folders of a workspace on disk that are links which need consent, each with its real target.

    A link needs none if it leads to a plain folder of its own inside the workspace. `skills` is never listed, because
    nothing but skills shows through it.
    """
    if folder is None:
        return {}
    root = os.path.realpath(folder)
    places = {at: os.path.join(root, name_of(at)) for at in (*STANDARD, f"/{USERS}")}
    targets = {at: os.path.realpath(place) for at, place in places.items()}
    unsafe = {}
    for at, target in targets.items():
        if at == SKILLS or os.path.normcase(target) == os.path.normcase(places[at]):
            continue
        others = [other for name, other in targets.items() if name != at and native_within(other, root)]
        overlaps = any(native_within(target, other) or native_within(other, target) for other in others)
        if overlaps or not _is_plain_subfolder(target, root):
            unsafe[at] = target
    return unsafe


def _is_plain_subfolder(target: str, root: str) -> bool:
    if not native_within(target, root) or target == root:
        return False
    inner = os.path.relpath(target, root).replace(os.sep, "/")
    return "/." not in f"/{inner}" and not Mount(root).hides(inner, follow=False)


def _refuse_unsafe_links(root: Backend, placed: Iterable[str]) -> None:
    for at, target in unsafe_links(root.local_path("")).items():
        if at in placed:
            continue
        remedy = f"mounts={{{at!r}: Mount({target!r}, writable=True)}}"
        if at not in STANDARD:
            remedy = f"users={target!r}"
        raise InvalidInput(
            f"{root.url}{at} is a link to {target}, which the agent was not given. "
            f"Remove the link, or allow it with Workspace(..., {remedy})."
        )


def _seal(mount: Mount, urls: Iterable[str]) -> Mount:
    """The mount, with each of these folders hidden if it contains them."""
    home = fold(mount.backend.url)
    inside = [f"/{escape(relative(url, home))}" for url in map(fold, urls) if url != home and within(url, home)]
    if not inside:
        return mount
    return replace(mount, sealed=(*mount.sealed, *inside))


def _seal_names(mount: Mount, url: str, names: Iterable[str]) -> Mount:
    """The mount, with these names hidden anywhere under the folder at `url`."""
    home = fold(mount.backend.url)
    if not within(fold(url), home):
        return mount
    folder = escape(relative(fold(url), home))
    return replace(mount, sealed=(*mount.sealed, *(f"/{folder}/**/{name}" for name in names)))


def _options_by_place(root: Backend, options: Options, places: list[Any]) -> Callable[[Location], Options]:
    """The workspace's options serve the first kind of object store that it names, and never reach another kind."""
    kinds = [kind for kind in map(store_kind, places) if kind]
    are_for_a_store = store_kind(places[0]) or root.local_path("")

    def options_for(place: Location) -> Options:
        if are_for_a_store and kinds and store_kind(place) == kinds[0]:
            return options
        return None

    return options_for


def _as_mount(spec: MountSpec) -> Mount:
    return spec if isinstance(spec, Mount) else Mount(spec)


def _connected(at: str, mount: Mount, options: Options) -> Mount:
    if any(at != folder and within(at, folder) for folder in _RECORDS):
        raise InvalidInput(f"Nothing can be mounted inside {' or '.join(_RECORDS)}, and {at} is.")
    if mount.storage_options is not None:
        options = mount.storage_options
    backend = _require_folder(connect(mount.location, options))
    path = backend.local_path("")
    can_be_made = mount.writable or at in _RECORDS
    if path and not can_be_made and not os.path.exists(path):
        raise InvalidInput(f"The folder to mount at {at} does not exist: {path}")
    return replace(mount, location=backend, storage_options=None)


def _require_folder(backend: Backend) -> Backend:
    path = backend.local_path("")
    if path and os.path.isfile(path):
        raise InvalidInput(f"{path} is a file, and a folder is needed. A zip archive is named zip://::{path}")
    return backend
