"""AGENTS.md and other notes: in the prompt on every call, edited without loss, and with every change undoable."""

from holdall.memory.changes import Change
from holdall.memory.store import MAIN, Memory

__all__ = ["MAIN", "Change", "Memory"]
