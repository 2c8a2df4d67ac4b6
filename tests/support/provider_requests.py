"""Small requests for testing adapters."""

from holdall.messages import Media, user
from holdall.request import Request, ToolSpec

SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "additionalProperties": False}
TOOLS = (ToolSpec("look", "Look something up.", SCHEMA), ToolSpec("wait", "Do nothing.", {}))
SYSTEM = ("Fixed text.", "Skills.", "Memory.")
PNG = Media("image/png", b"\x89PNG\r\n\x1a\n" + bytes(40))
PDF = Media("application/pdf", b"%PDF-1.4")


def ask(*messages, **options):
    return Request(**{"system": SYSTEM, "messages": messages or (user("Hello"),), "tools": TOOLS, **options})
