"""Commands for other programs that use the workspace."""

COMMANDS = {
    "mcp": "Serve memory, skills and files to an MCP client.",
}
