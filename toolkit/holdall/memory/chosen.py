"""A folder made of single files."""

from collections.abc import Iterable

from holdall.errors import Forbidden
from holdall.storage import Backend, Info, Snapshot


class Chosen(Backend):
    """Single files from anywhere, as one folder. Nothing beside them can be reached through it."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[Backend, str]] = {}

    @property
    def url(self) -> str:
        return "the instruction files"

    def stat(self, path: str) -> Info | None:
        info = path in self.files and self.files[path][0].stat(self.files[path][1])
        return info._replace(path=path) if info and not info.is_dir else None

    def list(self, path: str) -> Iterable[Info]:
        return [] if path else [info for name in tuple(self.files) if (info := self.stat(name))]

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        backend, inner = self._home(path)
        return backend.read(inner, start, end)

    def load(self, path: str) -> Snapshot:
        backend, inner = self._home(path)
        return backend.load(inner)

    def _home(self, path: str) -> tuple[Backend, str]:
        if path not in self.files:
            raise FileNotFoundError(path)
        backend, inner = self.files[path]
        if (target := backend.resolve(inner)) != inner and not target.lower().endswith(".md"):
            raise Forbidden(f"{inner} is a link to a file that is not Markdown.")  # a clone could point it at `.env`
        return backend, inner
