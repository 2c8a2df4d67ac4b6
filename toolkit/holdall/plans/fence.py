"""What one step is kept from: it cannot be listed, read, searched, written or put in the prompt."""

from dataclasses import dataclass

from holdall.history.names import session_name
from holdall.storage.globs import covering
from holdall.storage.paths import HISTORY, RESULTS, within


@dataclass(frozen=True)
class Fence:
    patterns: tuple[str, ...]
    conversations: tuple[str, ...] | None = None
    """The names of the only other conversations in reach. None leaves all in reach."""
    own: str | None = None
    """The name of the step's conversation."""
    inputs: frozenset[str] = frozenset()
    """The paths of what the step is given, which always stay in reach."""
    pdf_as_text: bool = False

    def hides(self, path: str) -> bool:
        if any(within(given, path) for given in self.inputs):
            return False
        if path.startswith((f"{HISTORY}/", f"{RESULTS}/")):
            conversation = _step_of(session_name(path.split("/")[2]))
            if conversation == self.own:
                return False
            if self.conversations is not None and conversation not in self.conversations:
                return True
        return covering(self.patterns)(path)


def _step_of(conversation: str) -> str:
    """A step's conversation is named RUN~STEP, and the names of its subagents' go on from that."""
    return "~".join(conversation.split("~")[:2])
