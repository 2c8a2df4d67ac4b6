"""Commands for memory."""

COMMANDS = {
    "memory": "Show and change memory, and undo changes.",
}
