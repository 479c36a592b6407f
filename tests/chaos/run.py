"""One chaos run on one set-up. The seed fixes the plans and the faults; timing is left to the machine."""

import asyncio
import itertools
import random
import shutil
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from sidethread.fake_slack import FakeSlack
from tests.chaos.fault_injector import FaultInjector, SupervisedProcess
from tests.chaos.invariant_checks import VIOLATION_KINDS, find_violations
from tests.chaos.recording_model import RecordingModel
from tests.chaos.schedule_load import ScheduleLoad
from tests.chaos.simulated_user import JOBS_PER_CONVERSATION, Conversation, wait_until
from tests.support.fake_provider import FakeProvider
from tests.support.forked_process import ForkedProcess
from tests.support.harness import WorkspaceClient
from tests.support.servers import Postgres, Redis
from tests.support.tcp_proxy import TcpProxy

SETUPS = {"default": ["run"], "scaled": ["slack", "slack", "worker", "worker"]}
INVOICE_FAULTS = ("kill", "redeploy", "blocked event loop")
_TIMEOUT_SECONDS = 90
_MAX_TIMEOUT_COUNT = 10
_MAX_ISOLATION_DELAY_LEASES = 8  # the uptime for which a repeatedly crashed thread can wait
_IDLE_SECONDS = 3


@dataclass
class Report:
    work_counts: Counter
    fault_counts: Counter
    violations: list[tuple[str, str]]

    @property
    def violation_counts(self):
        return {kind: sum(found == kind for found, _ in self.violations) for kind in VIOLATION_KINDS}


async def run_chaos(setup, directory, *, seed, task_count, fault_count, lease_seconds):
    """Leave each process's log in `directory`."""
    shutil.copy(Path(__file__).with_name("agent.py"), directory)
    (directory / "call_log").touch()
    model = RecordingModel()
    async with AsyncExitStack() as stack:
        slack = await stack.enter_async_context(FakeSlack(retry_delays=[0, *[2] * 150]))
        workspace = WorkspaceClient(slack)
        schedules = ScheduleLoad(workspace, seed, max_delay_seconds=3 * lease_seconds)

        def respond(request):
            return (not model.failure_status and schedules.respond(request)) or model(request)

        provider = await stack.enter_async_context(FakeProvider(respond, keep=False))
        settings = {**workspace.slack_settings, **schedules.settings, "openai_base_url": provider.openai_url}
        settings |= {"messages_per_minute": 10_000, "lease_seconds": lease_seconds}
        settings["shutdown_seconds"] = lease_seconds
        servers, proxies = [], []
        if setup == "scaled":
            servers = postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
            proxies = [await stack.enter_async_context(TcpProxy(server.port)) for server in servers]
            settings["database_url"] = proxies[0].rewrite_url(postgres.create_database())
            settings["redis_url"] = proxies[1].rewrite_url(redis.url)
        processes = [SupervisedProcess(ForkedProcess(directory, role, **settings)) for role in SETUPS[setup]]
        stack.callback(_write_logs, processes, directory)
        injector = FaultInjector(
            random.Random(seed), lease_seconds, processes, slack, model, *servers, proxies=proxies
        )

        channels = [
            workspace.channel,
            slack.add_channel("ops"),
            slack.add_channel("dev"),
            slack.open_dm(workspace.ann),
        ]
        conversations = [
            Conversation(workspace, f"c{number}", channels[number % len(channels)], seed)
            for number in range(-(-task_count // JOBS_PER_CONVERSATION))
        ]
        model.jobs = {job.name: job for conversation in conversations for job in conversation.jobs}
        _assign_invoice_faults(model.jobs.values(), fault_count, seed)

        def read_call_log():
            return (directory / "call_log").read_text().split()

        async with asyncio.TaskGroup() as group:
            background_tasks = [group.create_task(supervised.restart_forever()) for supervised in processes]

            def start_conversation(conversation):
                background_tasks.append(group.create_task(conversation.simulate_user()))
                background_tasks.append(group.create_task(schedules.request_reminder()))

            await _wait_until_ready(processes)
            schedules.started_at = time.time()
            await _inject_faults(injector, conversations, start_conversation, fault_count)
            await _wait_until_ready(processes)
            schedules.ended_at = time.time()
            violations = await _wait_for_final_violations(
                slack,
                read_call_log,
                lambda: [
                    *find_violations(slack, conversations, model, read_call_log()),
                    *schedules.find_violations(),
                ],
                timeout_seconds=_TIMEOUT_SECONDS + _MAX_ISOLATION_DELAY_LEASES * lease_seconds,
            )
            for task in background_tasks:
                task.cancel()

    violations += [("lost", f"The provider refused a history: {reason}") for reason in provider.refusals]
    violations += [("lost", f"Slack refused a call: {violation}") for violation in slack.violations]
    call_log = read_call_log()
    invoice_fault_counts = Counter(
        f"{job.invoice_fault} during a call"
        for job in model.jobs.values()
        if job.invoice_fault and f"invoice-{job.name}" in call_log
    )
    work_counts = _count_work(model, call_log)
    work_counts.update(
        {"reminders": len(schedules.reminders), "recurring firings": len(schedules.list_ticks())}
    )
    return Report(work_counts, injector.counts + invoice_fault_counts, violations)


def _assign_invoice_faults(jobs, fault_count, seed):
    """The tool injects these itself, so that each occurs between its side effect and its result."""
    candidates = [job for job in jobs if not (job.cancel_route or job.update_route)]
    chosen_jobs = random.Random(seed).sample(candidates, min(fault_count, len(candidates)))
    for job, fault in zip(chosen_jobs, itertools.cycle(INVOICE_FAULTS)):
        job.invoice_fault = fault


async def _inject_faults(injector, conversations, start_conversation, fault_count):
    """Start new tasks shortly before each fault, so that none of them hits an idle system."""
    finished = asyncio.Event()
    async with asyncio.TaskGroup() as group:
        group.create_task(injector.inject_outages(finished))
        for fault_index in range(fault_count):
            await _wait_until_ready(injector.processes, max_unready_count=len(injector.processes) // 4)
            for conversation in conversations[fault_index::fault_count]:
                start_conversation(conversation)
            await asyncio.sleep(injector.draw_duration(0.025, 0.5))
            await injector.choose_process()
            group.create_task(injector.inject_fault())
            await asyncio.sleep(0.1)
        finished.set()


async def _wait_until_ready(processes, max_unready_count=0):
    """A start renews the timeout, because a tool or an outage can end a process as soon as it is up."""

    def list_unready():
        return [supervised for supervised in processes if not supervised.is_ready]

    def count_starts():
        return sum(supervised.start_count for supervised in processes)

    for _ in range(_MAX_TIMEOUT_COUNT):
        start_count = count_starts()
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await wait_until(lambda: len(list_unready()) <= max_unready_count)
                return
        if count_starts() == start_count:
            break
    logs = "\n".join(supervised.process.output[-2000:] for supervised in list_unready())
    raise AssertionError(f"A process did not come back:\n{logs}")


async def _wait_for_final_violations(slack, read_call_log, list_violations, timeout_seconds):
    """Return once there is no violation and Slack is idle, or no tool has started within the timeout.

    Tools go on injecting their own faults after the injector has finished, and each costs a restart.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        slack_call_count, started_calls = len(slack.calls), set(read_call_log())
        await asyncio.sleep(_IDLE_SECONDS)
        if set(read_call_log()) != started_calls:
            deadline = time.monotonic() + timeout_seconds
        violations = list_violations()
        if (not violations and len(slack.calls) == slack_call_count) or time.monotonic() > deadline:
            return violations


def _count_work(model, call_log):
    jobs = model.jobs.values()
    invoice_count = sum(name.startswith("invoice-") for name in call_log)
    decided = [request for job in jobs for request, _ in job.decided]
    return Counter(
        {
            "tasks": len(jobs),
            "steered": sum(bool(job.update_route) for job in jobs),
            "cancelled": sum(bool(job.cancel_route) for job in jobs),
            "decisions": len(decided),
            "of them on an unknown outcome": sum("unknown" in request.content for request in decided),
            "gated calls run": len(call_log) - invoice_count,
            "ungated calls run": invoice_count,
            "ungated calls reported as unknown": sum(
                "outcome is unknown" in result for result in model.invoice_results.values()
            ),
        }
    )


def _write_logs(processes, directory):
    for number, supervised in enumerate(processes):
        (directory / f"{supervised.process.arguments[0]}-{number}.log").write_text(supervised.process.output)
