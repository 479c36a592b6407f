"""An OAuth 2.1 client for MCP servers, whose state is all in SQL."""
