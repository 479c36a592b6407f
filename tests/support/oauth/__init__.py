"""An authorization server built on Authlib, an MCP server that it protects, and a person's browser."""
