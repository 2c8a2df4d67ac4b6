"""Letting the agent read linked skills, and nothing that lies beside them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from holdall.errors import Forbidden
from holdall.storage import Info
from holdall.storage.local import LocalBackend
from holdall.storage.paths import join, parent_of, relative


class _Route(NamedTuple):
    backend: LocalBackend
    at: str
    """Where that backend's root shows in the folder of skills."""
    inner: str


class LinkedSkills(LocalBackend):
    """A folder of skills in which links are followed to `places` only.

    Args:
        places: For each skill's folder or file, by its path under `root`: where it really is.
        only_skills: Show nothing else of `root`. Without it, what really lies in `root` shows too.
    """

    def __init__(self, root: str, places: Mapping[str, str], *, only_skills: bool) -> None:
        super().__init__(root)
        self._places = {path: LocalBackend(place) for path, place in places.items()}
        self._own = None if only_skills else LocalBackend(root)

        self._next_steps: dict[str, set[str]] = {"": set()}
        """For each folder on the way to a place, what in it leads on. That much of it always shows."""
        for path in places:
            while path:
                self._next_steps.setdefault(parent_of(path), set()).add(path)
                path = parent_of(path)

    def local_path(self, path: str) -> str:
        route = self._route(path)
        if route is None:
            return os.path.join(os.devnull, path)  # which cannot be opened or listed
        return route.backend.local_path(route.inner)

    def resolve(self, path: str) -> str:
        route = self._route(path)
        if route is None:
            return path
        return join(route.at, route.backend.resolve(route.inner))

    def stat(self, path: str) -> Info | None:
        if self._route(path) is None:
            return Info(path, is_dir=True)
        return super().stat(path)

    def list(self, path: str) -> Iterator[Info]:
        is_link = dict.fromkeys(self._next_steps.get(path, ()), False)
        if self._route(path):
            is_link |= {info.path: info.is_link for info in super().list(path)}
        for child in is_link:
            with suppress(Forbidden):
                info = self.stat(child)
                if info:
                    yield info._replace(is_link=is_link[child])

    def _check_root(self) -> None:
        """Each route's own backend checks its root."""

    def _route(self, path: str) -> _Route | None:
        """What serves a path. It is None for a folder that only leads to a linked skill."""
        at = path
        while at and at not in self._places:
            at = parent_of(at)

        with suppress(Forbidden):  # The path has a link that leads out.
            if at:
                route = _Route(self._places[at], at, relative(path, at))
                is_dot_file = "/." in f"/{route.backend.resolve(route.inner)}"
                if not is_dot_file:
                    return route
            elif self._own:
                self._own.local_path(path)
                return _Route(self._own, "", path)
        if path in self._next_steps:
            return None
        raise Forbidden(f"{path} is hidden, or is not part of a linked skill.")
