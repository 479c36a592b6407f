"""A project with two webhooks, since each has its own rate limit, and an MCP server that needs OAuth."""

import os

from agents import define_deep_agent

webhook = {
    "type": "webhook",
    "channel": os.environ["BENCHMARK_CHANNEL"],
    "owner": os.environ["BENCHMARK_OWNER"],
    "secret": os.environ["BENCHMARK_WEBHOOK_SECRET"],
    "prompt": "Report on this event.",
}
agent = define_deep_agent(
    subagents=[{"name": "worker", "description": "Works.", "async": True, "mcp_servers": ["tracker"]}],
    triggers=[webhook | {"name": name} for name in ("small", "large")],
)
