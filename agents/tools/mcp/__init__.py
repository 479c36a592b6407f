"""Tools from MCP servers. The `mcp` library is imported only when the first connection starts."""

from agents.tools.mcp.config import McpServerConfig, load_server_configs
from agents.tools.mcp.connection_manager import McpConnectionManager, McpTimeouts

__all__ = [
    "McpConnectionManager",
    "McpServerConfig",
    "McpTimeouts",
    "load_server_configs",
]
