"""Letting the agent read linked skills, and nothing that lies beside them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from holdall.errors import Forbidden
from holdall.storage import Info
from holdall.storage.local import LocalBackend


class LinkedSkills(LocalBackend):
    """A folder whose links are followed to `places` only, each a skill's folder or file.

    Linked folders on the way to a place show nothing but that way. So does the root itself, unless it is `trusted`.
    """

    def __init__(self, root: str, places: Mapping[str, str], *, trusted: bool) -> None:
        super().__init__(root)
        self._places = {path: LocalBackend(place) for path, place in places.items()}
        self._ways: dict[str, set[str]] = {}
        for path in places:
            while path:
                folder = path.rpartition("/")[0]
                self._ways.setdefault(folder, set()).add(path)
                path = folder
        self._trusted = trusted

    def local_path(self, path: str) -> str:
        try:
            return self._resolve(path)
        except Forbidden:
            if path not in self._ways:
                raise
            return os.path.join(os.devnull, path)  # has a name, and cannot be opened

    def stat(self, path: str) -> Info | None:
        return super().stat(path) or (Info(path, is_dir=True) if path in self._ways else None)

    def list(self, path: str) -> Iterator[Info]:
        for child in {info.path for info in super().list(path)} | self._ways.get(path, set()):
            with suppress(Forbidden):
                if info := self.stat(child):
                    yield info

    def _resolve(self, path: str) -> str:
        head = path
        while head and head not in self._places:
            head = head.rpartition("/")[0]
        if place := self._places.get(head):
            real = place.local_path(path[len(head) :].lstrip("/"))
            if "/." not in real[len(place.root) :]:
                return real
        elif self._trusted:
            return super().local_path(path)
        raise Forbidden(f"{path} is hidden, or is not part of a linked skill.")
