"""Converts a tool's exception to its result, and redacts secrets from every result."""

import asyncio
import logging
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from agents.core.errors import UserFacingError
from agents.core.redaction import format_error, redact_secrets, reject_placeholders
from agents.graph.compat import is_synchronous_tool
from agents.graph.middleware.tool_results import map_result_text
from agents.graph.middleware.types import RunMiddleware, ToolHandler
from agents.runtime.context import find_run
from agents.runtime.messages import build_error_result
from agents.services.run_lifecycle import StaleEpochError

log = logging.getLogger(__name__)


class ToolErrorRedactionMiddleware(RunMiddleware):
    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        try:
            reject_placeholders(request.tool_call["args"])
            return map_result_text(await handler(request), redact_secrets)
        except GraphBubbleUp, StaleEpochError:
            raise
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and not task.cancelling():  # the tool raised it by itself
                return _report_exception(request, error)
            if request.tool and is_synchronous_tool(request.tool) and (run := find_run(request.runtime)):
                run.uncancelled_tools.add(request.tool.name)
            raise
        except UserFacingError as error:
            return build_error_result(request.tool_call, redact_secrets(str(error)))
        except (Exception, SystemExit) as error:
            return _report_exception(request, error)


def _report_exception(request: ToolCallRequest, error: BaseException) -> ToolMessage:
    log.warning("A tool raised an exception: tool=%s", request.tool_call["name"], exc_info=error)
    return build_error_result(request.tool_call, format_error(error))
