"""The JSON documents that users' scripts read. The commands, the MCP tools and ReadDocument all build them here."""
