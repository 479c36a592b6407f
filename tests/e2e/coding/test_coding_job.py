"""The whole job through Slack, with real processes, git, packages and sandbox."""

import shutil
from pathlib import Path

from tests.e2e.recovery.conftest import SHORT_LEASE_SECONDS, deployment, scaled_deployment  # noqa: F401
from tests.support.git_host import GitHost
from tests.support.package_index import PackageIndex

PROJECT_FILES = {
    "requirements.txt": "money-format\n",
    "cart.py": (
        "from money_format import format_cents\n\ndef total(prices):\n    return format_cents(max(prices))\n"
    ),
    "test_cart.py": (
        "import unittest\nfrom cart import total\n\nclass CartTest(unittest.TestCase):\n"
        "    def test_total(self):\n        self.assertEqual(total([100, 250]), '$3.50')\n"
    ),
}
LIBRARY_SOURCE = (
    "from symbols import DOLLAR\n\ndef format_cents(cents):\n    return f'{DOLLAR}{cents / 100:.2f}'\n"
)


async def test_failing_test_is_fixed_in_one_pull_request_although_workers_are_killed(
    scaled_deployment,  # noqa: F811
    tmp_path,
):
    bot = scaled_deployment
    shutil.copy(Path(__file__).with_name("agent.py"), tmp_path)
    with PackageIndex() as index:
        index.add_python_package("money-format", {"money_format.py": LIBRARY_SOURCE}, requires=["symbols"])
        index.add_python_package("symbols", {"symbols.py": "DOLLAR = '$'\n"})
        async with GitHost(tmp_path / "host") as git_host:
            git_host.commit_files(PROJECT_FILES)
            bot.settings |= {
                "lease_seconds": SHORT_LEASE_SECONDS,
                "shop_url": git_host.url,
                "shop_token": git_host.token,
                "package_index_url": index.simple_url,
                "package_index_host": index.host_entry,
            }
            await bot.start("slack")
            worker = await bot.start("worker", data_dir=tmp_path / "first", hangs_after_edit="1")
            conversation = await bot.start_conversation("Fix the failing test in shop and open a PR.")
            await bot.decide_request(conversation, "Allow for this task")
            await bot.wait_until((tmp_path / "edited").exists, "the edit")
            await worker.kill()

            worker = await bot.start("worker", data_dir=tmp_path / "second")
            git_host.after_create = worker.kill  # it never learns that the request was opened
            request = await bot.decide_request(conversation, "Approve", asked="title: Sum the cart")
            await worker.wait_for_exit()

            await bot.start("worker", data_dir=tmp_path / "third")
            await bot.decide_request(conversation, "Approve", asked="its outcome is unknown")
            await conversation.wait_for_reply(f"{git_host.url}/pull/1", timeout=40)

    [pull_request] = git_host.requests
    assert git_host.list_task_branches() == [pull_request.branch]
    assert git_host.run_git("log", "--format=%an", f"main..{pull_request.branch}") == "Ann"
    assert git_host.run_git("diff", "--name-only", "main", pull_request.branch) == "cart.py"
    pushed_diff = git_host.run_git("diff", "main", pull_request.branch)
    assert "+    return format_cents(sum(prices))" in pushed_diff
    assert pushed_diff in request.content
    assert not any(git_host.token in process.output for process in bot.processes)
