"""A pytest plugin that keeps every core busy until the end of a parallel run."""

import gc
import os

import pytest

# Most tests wait for part of their duration. Each worker costs about ten CPU seconds of imports.
EXTRA_WORKER_COUNT = 3
# Tests under these paths take seconds each, as do those marked `slow`.
SLOW_PATH_PREFIXES = ("tests/chaos/", "tests/e2e/")
# The share of the run in which all slow tests start. Short tests fill the rest, so workers end together.
SLOW_TEST_WINDOW = 0.7


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests():
    gc.disable()  # Imports create little garbage. `pytest_collection_finish` enables collection again.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return os.process_cpu_count() + EXTRA_WORKER_COUNT


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):
        return
    grouped, slow, short = [], [], []
    for item in items:
        if group_name := _get_group_name(item):
            item.add_marker(pytest.mark.xdist_group(group_name))
            grouped.append(item)
        elif item.nodeid.startswith(SLOW_PATH_PREFIXES) or item.get_closest_marker("slow"):
            slow.append(item)
        else:
            short.append(item)
    items[:] = grouped + _interleave_tests(slow, short)


def pytest_collection_finish():
    """Exempt the imported modules from garbage collection, and use the product's thresholds."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    gc.enable()


def _get_group_name(item):
    """Tests that use `langgraph dev` run on one worker, so that it starts once."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "agent_server" in item.fixturenames or parameters.get("subagent") == "remote":
        return "agent_server"
    return None


def _interleave_tests(slow, short):
    """Space the slow tests out: their processes would time out if all of them started together."""
    positions = {item: index / len(short) for index, item in enumerate(short)}
    positions |= {item: index / len(slow) * SLOW_TEST_WINDOW for index, item in enumerate(slow)}
    return sorted([*slow, *short], key=positions.get)
