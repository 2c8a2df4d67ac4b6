"""AGENTS.md and other notes: in the prompt on every call, edited without loss, and with every change undoable."""

from holdall.memory.changes import Change
from holdall.memory.documents import MAIN, UNCONFIRMED
from holdall.memory.facts import Fact
from holdall.memory.proposals import Proposal
from holdall.memory.stamps import Stamp
from holdall.memory.store import Memory

__all__ = ["MAIN", "UNCONFIRMED", "Change", "Fact", "Memory", "Proposal", "Stamp"]
