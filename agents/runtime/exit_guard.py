"""Turns `sys.exit` in a run's asyncio task into an ordinary exception.

asyncio re-raises `SystemExit` out of the event loop, past every `except` that awaits the task. LangChain runs
each async tool in a task of its own, so only a task factory can catch it in time.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any

from agents.runtime.run import current_run


class ExitCalledError(RuntimeError):
    """A project's tool, node or middleware called `sys.exit`."""


def install_exit_guard() -> None:
    asyncio.get_running_loop().set_task_factory(_create_task)


def _create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    if current_run.get(None) is None:
        return asyncio.Task(coroutine, loop=loop, **options)
    task = asyncio.Task(_convert_system_exit(coroutine), loop=loop, **options)
    # A task that is cancelled before its first step never awaits `coroutine`, which would log a warning.
    task.add_done_callback(lambda _: coroutine.close())
    return task


async def _convert_system_exit[T](coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        return await coroutine
    except SystemExit as error:
        exit_error = ExitCalledError(f"sys.exit({error.code!r}) was called")
        raise exit_error.with_traceback(error.__traceback__) from None
