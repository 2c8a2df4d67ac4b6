"""Commands that look after a workspace."""

COMMANDS = {
    "init": "Make a workspace.",
    "sessions": "List, show, export, import and delete conversations.",
    "copy": "Copy a workspace, to any backend.",
    "gc": "Remove old conversations and stray files.",
    "doctor": "Check storage, skills, memory and history.",
}
