"""Looking after a workspace: listing, deleting, copying, collecting garbage and checking."""

from holdall.upkeep.conversations import conversations, delete
from holdall.upkeep.copying import copy
from holdall.upkeep.doctor import examine
from holdall.upkeep.garbage import collect, find_garbage

__all__ = ["collect", "conversations", "copy", "delete", "examine", "find_garbage"]
