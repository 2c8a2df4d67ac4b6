"""Knowing cheaply whether files have changed."""

from collections.abc import Sequence

from holdall.storage.backend import Backend


class Watch:
    """Watches paths of a backend: each a file, or a folder with all under it. They need not exist yet."""

    def __init__(self, backend: Backend, paths: Sequence[str]) -> None:
        pass

    def changed(self) -> bool:
        """Whether anything may have changed since the last call. True at first, and after `reset`."""
        return True

    def reset(self) -> None:
        pass
