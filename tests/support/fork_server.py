"""The server from which tests fork real processes. `multiprocessing` has only one, so all tests share it."""

import multiprocessing

FORK_CONTEXT = multiprocessing.get_context("forkserver")
FORK_CONTEXT.set_forkserver_preload(["tests.support.fork_preload", "__main__"])
