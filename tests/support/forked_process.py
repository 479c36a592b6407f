"""The `sidethread` command as a real process, forked from a server that has already imported it.

Imports are most of a start, and the recovery tests start more than a hundred processes.
"""

import asyncio
import os
import sys

from tests.support.fork_server import FORK_CONTEXT
from tests.support.processes import Process, build_environment


async def run_forked_sidethread(*arguments, directory, **settings):
    """Like `run_sidethread`."""
    process = await ForkedProcess(directory, *arguments, **settings).spawn()
    return await process.wait_for_exit(), process.output


class ForkedProcess(Process):
    async def _create_process(self):
        reader, writer = FORK_CONTEXT.Pipe(duplex=False)
        arguments = self.arguments, self.directory, build_environment(self.settings), writer
        child = FORK_CONTEXT.Process(target=_run_command, args=arguments)
        with writer:
            child.start()  # not in a thread: it reads the other children's exit codes
        stdout = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(stdout)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, reader)
        return _ChildProcess(child, stdout)


class _ChildProcess:
    """The part of `asyncio.subprocess.Process` that `Process` uses."""

    def __init__(self, child, stdout):
        self._child, self.pid, self.stdout = child, child.pid, stdout
        self.kill = child.kill

    @property
    def returncode(self):
        return self._child.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    async def wait(self):
        while self.returncode is None:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        return self.returncode


def _run_command(arguments, directory, variables, output):
    from sidethread.cli import main

    os.chdir(directory)
    os.environ.clear()
    os.environ.update(variables)
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    sys.argv = ["sidethread", *arguments]
    sys.exit(main())
