"""Runs a service as a process, until SIGTERM or SIGINT."""

import asyncio
import logging
import os
import resource
import signal
import sys
import threading
from contextlib import AbstractAsyncContextManager
from typing import NoReturn

import uvloop

from agents.core.task_supervisor import TaskSupervisor
from sidethread.garbage_collection import (
    THRESHOLD_UPDATE_INTERVAL_SECONDS,
    enable_collection,
    update_full_threshold,
)

log = logging.getLogger(__name__)

# For the handover after the steps have finished. With the default SHUTDOWN_SECONDS, it fits a 30 s grace.
_HANDOVER_TIMEOUT_SECONDS = 8
_MAX_OPEN_FILES = 20_000


def run_until_stopped(service: AbstractAsyncContextManager[object], shutdown_seconds: float) -> NoReturn:
    # The event loop gets the GIL back from a database thread this soon, rather than after 5 ms.
    sys.setswitchinterval(0.0005)
    raise_open_file_limit()
    # uvloop forks to start a process. If a project's tool uses gRPC, its fork handlers can crash the child.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    uvloop.run(_run_until_signal(service, shutdown_seconds + _HANDOVER_TIMEOUT_SECONDS))
    raise AssertionError


def raise_open_file_limit() -> None:
    """Each task in a model call holds a socket, and the usual limit is 1,024."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(soft_limit, min(_MAX_OPEN_FILES, hard_limit)), hard_limit)
    )


async def _run_until_signal(service: AbstractAsyncContextManager[object], exit_timeout: float) -> None:
    loop, stop_requested = asyncio.get_running_loop(), asyncio.Event()
    exit_timer = threading.Timer(exit_timeout, _exit_after_timeout, [exit_timeout])
    exit_timer.daemon = True

    def handle_signal(signal_number: int, _: object) -> None:
        if exit_timer.ident is None:
            exit_timer.start()
            loop.call_soon_threadsafe(stop_requested.set)
        elif signal_number == signal.SIGINT:
            os._exit(130)  # a second Ctrl-C: the next start recovers as from a crash

    # A start can hang too, and a container's first process ignores a signal that has no handler.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    async with service, TaskSupervisor() as supervisor:
        enable_collection()
        supervisor.run_periodically(THRESHOLD_UPDATE_INTERVAL_SECONDS, update_full_threshold)
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            # Not the event loop's handler, which would wait for a tool that blocks the loop.
            signal.signal(signal_number, handle_signal)
        await stop_requested.wait()
    logging.shutdown()
    sys.stdout.flush()
    os._exit(0)  # a synchronous tool cannot be cancelled, and Python would wait for its thread


def _exit_after_timeout(exit_timeout: float) -> None:
    log.warning("Shutdown did not finish within %g s; its runs will resume as after a crash", exit_timeout)
    os._exit(1)
