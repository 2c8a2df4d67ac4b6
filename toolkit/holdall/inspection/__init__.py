"""What the model saw at each step of a conversation, and what Holdall would do with one that was recorded elsewhere."""

from holdall.inspection.page import write_page
from holdall.inspection.replaying import Replay, replay
from holdall.inspection.timeline import Timeline
from holdall.inspection.tracing import trace

__all__ = ["Replay", "Timeline", "replay", "trace", "write_page"]
