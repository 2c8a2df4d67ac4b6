"""Commands that look after a workspace."""

COMMANDS = {
    "init": "Make a workspace.",
    "sessions": "List, show, export, import, branch and delete conversations.",
    "users": "List and delete users.",
    "copy": "Copy a workspace, to any backend.",
    "gc": "Remove old conversations and stray files.",
    "erase": "Take a text out of memory and history for good.",
    "doctor": "Check storage, skills, memory and history.",
}
