"""Memory."""

from collections.abc import Callable, Sequence

from holdall.request import Section
from holdall.storage import Backend, Files


class Memory:
    def __init__(
        self, root: Backend, storage: Files, extra: Sequence[str], redact: Callable[[str], str] | None
    ) -> None:
        self.storage = storage

    def refresh(self) -> None:
        pass

    def prompt(self, budget: int, working_in: tuple[str, ...] = ()) -> Section:
        return Section("")

    def write(self, path: str, data: bytes, expect: str | None, session: str | None = None) -> str:
        return self.storage.write(path, data, expect)
