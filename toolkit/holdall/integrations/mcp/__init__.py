"""The MCP server, and the settings that name other servers."""
