"""Commands for skills and search."""

COMMANDS = {
    "skills": "List, write, check and install skills.",
    "search": "Search history, results, memory, files and skills.",
}
