"""Commands for memory."""

COMMANDS = {
    "memory": "Show, change and review memory, and undo changes.",
    "learn": "Propose facts and skills from past conversations.",
}
