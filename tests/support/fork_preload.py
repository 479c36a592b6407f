"""Imported by the fork server only: the work that each forked process would otherwise repeat."""

import gc
from importlib import import_module

_MODULE_NAMES = (
    "agents.cluster.redis_pubsub",
    "agents.project.loader",
    "agents.runtime.worker",
    "alembic.command",
    "jsonschema",
    "langchain_openai",
    "mcp.server.mcpserver",
    "sidethread.commands.run",
    "sidethread.service",
    "sqlalchemy.dialects.postgresql.psycopg",
    "tests.support.forked_process",
    "uvicorn",
)


def _build_tool_schemas():
    from deepagents.backends import StateBackend

    from agents import define_deep_agent
    from agents.graph.middleware.file_tools import build_file_middleware
    from agents.testing import ScriptedModel
    from agents.tools.files import build_share_tool
    from agents.tools.slack import build_slack_tools
    from agents.tools.tasks import build_task_tools

    define_deep_agent(ScriptedModel(str))
    build_file_middleware(StateBackend(), None)
    for tool in [build_share_tool(None), *build_slack_tools(None, None, 0), *build_task_tools({})]:
        _ = tool.tool_call_schema


gc.disable()  # Imports create little garbage.
for name in _MODULE_NAMES:
    import_module(name)
_build_tool_schemas()
gc.freeze()  # A collection in a child would copy every page of the heap.
gc.enable()
