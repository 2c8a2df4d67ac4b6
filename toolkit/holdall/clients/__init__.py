"""Coding agents such as Codex as users of a workspace: connecting them, and archiving their logs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from holdall.clients.syncing import SyncReport, read_log, sync

__all__ = ["SyncReport", "read_log", "sync"]


def __getattr__(name: str) -> Any:
    """A start hook imports this package, and has no time to load the log readers."""
    if name not in __all__:
        raise AttributeError(f"module 'holdall.clients' has no attribute {name!r}")
    from holdall.clients import syncing

    return getattr(syncing, name)
