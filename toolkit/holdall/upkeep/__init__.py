"""Looking after a workspace: listing, deleting, copying, collecting garbage and checking."""

from holdall.upkeep.conversations import Conversation, conversations, delete
from holdall.upkeep.copying import Copied, copy
from holdall.upkeep.doctor import Finding, examine
from holdall.upkeep.garbage import Garbage, collect, find_garbage

__all__ = [
    "Conversation",
    "Copied",
    "Finding",
    "Garbage",
    "collect",
    "conversations",
    "copy",
    "delete",
    "examine",
    "find_garbage",
]
