"""Commands for other programs that use the workspace."""

COMMANDS = {
    "connect": "Give a coding agent the workspace's memory and skills.",
    "disconnect": "Take back what `connect` added.",
    "mcp": "Serve memory, skills and files to an MCP client.",
    "hook": "What a connected coding agent runs as it starts and ends.",
}
