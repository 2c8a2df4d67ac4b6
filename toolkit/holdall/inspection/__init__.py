"""What the model saw at each step of a stored conversation, and why."""

from holdall.inspection.page import write_page
from holdall.inspection.timeline import Timeline
from holdall.inspection.tracing import trace

__all__ = ["Timeline", "trace", "write_page"]
