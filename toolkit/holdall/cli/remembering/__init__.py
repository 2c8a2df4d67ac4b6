"""Commands for memory."""

COMMANDS = {
    "memory": "Show, change and review memory, and undo changes.",
}
