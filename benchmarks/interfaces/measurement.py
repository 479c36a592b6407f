"""Starts the one system that all of this part's measurements share."""

import logging
import shutil
from contextlib import AsyncExitStack

from benchmarks import report
from benchmarks.interfaces import firings, mcp_calls, step_reports
from benchmarks.options import Options
from benchmarks.processes import PROJECTS_DIRECTORY
from benchmarks.report import Column
from benchmarks.sidethread_system import prepare_sidethread
from tests.support.oauth.authorization_server import AuthorizationService
from tests.support.oauth.fixtures import ENCRYPTION_KEY, write_mcp_config
from tests.support.oauth.tracker_server import TrackerServer
from tests.support.servers import find_free_port


async def measure_interfaces(setup: str, options: Options) -> Column:
    round_count = options.select_size(10, 1)  # a trigger fires at most 20 times in 10 minutes
    async with AsyncExitStack() as stack:
        authorization = stack.enter_context(AuthorizationService())
        tracker = stack.enter_context(TrackerServer(authorization, mcp_calls.TRACKER_TOOLS))
        logging.getLogger().setLevel(logging.WARNING)  # the MCP server sets it to log every request
        system = await stack.enter_async_context(prepare_sidethread(setup, options))
        environment, port = system.environment, find_free_port()
        user_id = next(environment.user_ids)
        system.settings |= {
            "PORT": str(port),
            "PUBLIC_URL": f"http://127.0.0.1:{port}",
            "ENCRYPTION_KEY": ENCRYPTION_KEY,
            "MAX_MODEL_CALLS": "1000",
            "MAX_TOKENS": "100000000",
            "BENCHMARK_CHANNEL": environment.channel_id,
            "BENCHMARK_OWNER": user_id,
            "BENCHMARK_WEBHOOK_SECRET": firings.WEBHOOK_SECRET,
        }
        shutil.copy(PROJECTS_DIRECTORY / "interfaces_agent.py", system.project_directory / "agent.py")
        write_mcp_config(system.project_directory, tracker)
        await system.start_process()
        await system.warm_up(options)
        await mcp_calls.sign_in_user(environment, user_id)

        samples = await firings.measure_schedule_firings(system, user_id, round_count)
        samples |= await firings.measure_webhooks(system, round_count)
        samples |= await mcp_calls.measure_mcp_calls(environment, authorization, user_id, round_count)
        for call_count in options.select_size((10, 120), (2,)):
            samples |= await step_reports.measure_steps_view(system, user_id, call_count, round_count)
        for row_count in options.select_size((50_000, 500_000), (500,)):
            samples |= await step_reports.measure_usage(system, user_id, row_count, round_count)
    return {label: report.format_median_p95(seconds) for label, seconds in samples.items()}
