"""The commands that keep running: the services, the console and the MCP server."""
