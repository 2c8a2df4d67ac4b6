"""Letting the agent read linked skills, and nothing that lies beside them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from holdall.errors import Forbidden
from holdall.storage import Info
from holdall.storage.local import LocalBackend
from holdall.storage.paths import join


class LinkedSkills(LocalBackend):
    """A folder whose links are followed to `places` only, each a skill's folder or file.

    Linked folders on the way to a place show nothing but that way. So does the root itself, unless it is `trusted`.
    """

    def __init__(self, root: str, places: Mapping[str, str], *, trusted: bool) -> None:
        super().__init__(root)
        self._places = {path: LocalBackend(place) for path, place in places.items()}
        self._ways: dict[str, set[str]] = {"": set()}
        for path in places:
            while path:
                folder = path.rpartition("/")[0]
                self._ways.setdefault(folder, set()).add(path)
                path = folder
        self._own = LocalBackend(root) if trusted else None

    def local_path(self, path: str) -> str:
        backend, _, inner = self._route(path)
        return backend.local_path(inner) if backend else os.path.join(os.devnull, path)  # which cannot be opened

    def resolve(self, path: str) -> str:
        backend, head, inner = self._route(path)
        return join(head, backend.resolve(inner)) if backend else path

    def stat(self, path: str) -> Info | None:
        return super().stat(path) or (Info(path, is_dir=True) if path in self._ways else None)

    def list(self, path: str) -> Iterator[Info]:
        for info in (
            {way: Info(way) for way in self._ways.get(path, ())} | {i.path: i for i in super().list(path)}
        ).values():
            with suppress(Forbidden):
                if found := self.stat(info.path):
                    yield found._replace(is_link=info.is_link)

    def _route(self, path: str) -> tuple[LocalBackend | None, str, str]:
        """The folder that serves a path, where that folder is, and the path within it. None serves a mere way."""
        head = path
        while head and head not in self._places:
            head = head.rpartition("/")[0]
        inner = path[len(head) :].lstrip("/")
        with suppress(Forbidden):
            if (place := self._places.get(head)) and "/." not in f"/{place.resolve(inner)}":
                return place, head, inner
            if not place and self._own and self._own.local_path(path):
                return self._own, "", path
        if path in self._ways:
            return None, "", path
        raise Forbidden(f"{path} is hidden, or is not part of a linked skill.")
