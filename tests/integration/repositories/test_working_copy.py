"""A task's working copy: real git over HTTP, and the real sandbox."""

import shutil

import pytest

from agents.repositories import cache_directory, change_scanner, disk_guard, manager, stored_changes
from agents.sandbox import BubblewrapSandbox

pytestmark = pytest.mark.slow
on_sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
SNAPSHOT_COMMAND = "git status --short -uall; cat shop/prices.py link; ./run.sh; cat src/deep/*"


def list_working_copies(harness):
    return [path.parent for path in (harness.project_directory / "data").glob("repositories/*/*/README.md")]


async def test_every_kind_of_change_survives_the_loss_of_the_disk(harness, client, git_host, monkeypatch):
    await client.start_bot(git_host.build_definition(setup="mkdir build && echo installed > build/package"))
    await client.start_task()
    assert "succeeded" in await client.call_tool("checkout_repository", name="shop")
    output = await client.run_command(
        "git log --format=%s; echo later > build/extra; echo x > run.log; rm README.md; mkdir -p src/deep;"
        "mv shop/old src/moved; ln -s src/moved/legacy.py link; printf 'echo ran' > run.sh; chmod +x run.sh;"
        "sed -i 's/a - b/a + b/' shop/prices.py; env; cat .git/config /run/repositories/shop/config"
    )
    assert "Change 4 files" in output
    assert git_host.token not in output
    assert "[secret:" not in output
    # These directories did not exist, or had another name, when the previous command started.
    await client.run_command("echo new > src/deep/:odd\\ name; echo edited >> src/moved/legacy.py")
    expected_snapshot = await client.run_command(SNAPSHOT_COMMAND)
    assert "LEGACY = True\nedited\nran\nnew" in expected_snapshot
    assert "installed\nlater" in await client.run_command("cat build/package build/extra")

    [old_directory] = (harness.project_directory / "data/repositories").iterdir()
    monkeypatch.setattr(cache_directory, "_MIN_ABANDONED_SECONDS", 0)
    git_host.commit_files({"upstream.txt": "after the checkout"})
    await harness.restart()
    await harness.slack.wait_until(lambda: not old_directory.exists())
    output = await client.run_command("ls . build")
    assert "was restored with all your changes" in output
    assert "package" in output
    assert not {"extra", "run.log", "upstream.txt"} & set(output.split())
    assert await client.run_command(SNAPSHOT_COMMAND) == expected_snapshot


@on_sqlite_only
async def test_file_tools_work_on_the_working_copy_and_stay_inside_it(harness, client, git_host, tmp_path):
    git_host.commit_files(
        {"windows.txt": "one\r\ntwo\r\n", "legacy.txt": "Grüße aus Köln\n".encode("utf-16")}
    )
    (outside := tmp_path / "outside.txt").write_text("private")
    setup = f"mkdir build; echo 'a - b' > build/copy.py; ln -s {tmp_path} escape; mkfifo pipe"
    await client.start_bot(git_host.build_definition(setup=setup))
    await client.start_task()
    await client.call_tool("checkout_repository", name=" Shop")
    root = "/workspace/shop"

    assert f"{root}/" in await client.call_tool("ls", path="/workspace")
    assert f"{root}/shop/old/" in await client.call_tool("ls", path=f"{root}/shop")
    assert "return a - b" in await client.call_tool("read_file", file_path=f"{root}/shop/prices.py")
    assert "Köln" in await client.call_tool("read_file", file_path=f"{root}/legacy.txt")
    matches = await client.call_tool("grep", pattern="a - b", glob="*.py", output_mode="content")
    assert matches == f"{root}/shop/prices.py:\n  3: \treturn a - b"
    assert "build/copy.py" in await client.call_tool("grep", pattern="a - b", path=f"{root}/build")
    names = await client.call_tool("glob", pattern="shop/**/*.py", path=root)
    assert "old/legacy.py" in names
    assert "copy.py" not in names

    await client.call_tool(
        "edit_file", file_path=f"{root}/windows.txt", old_string="one\ntwo", new_string="1\n2"
    )
    await client.call_tool("write_file", file_path=f"{root}/docs/new.md", content="New\n")
    await client.call_tool("delete", file_path=f"{root}/shop/old")
    assert "Shared" in await client.call_tool("share_file", path=f"{root}/build/copy.py")
    for path in ("escape/outside.txt", "../../outside.txt"):
        assert "leaves the working copy" in await client.call_tool("share_file", path=f"{root}/{path}")
    assert [file.content for post in client.task.posts for file in post.files] == [b"a - b\n"]
    for tool_name, args in (("read_file", {}), ("write_file", {"content": "x"}), ("delete", {})):
        result = await client.call_tool(tool_name, file_path=f"{root}/escape/outside.txt", **args)
        assert "leaves the working copy" in result or "no file" in result
    assert "no regular file" in await client.call_tool("read_file", file_path=f"{root}/pipe")
    assert outside.read_text() == "private"

    await harness.restart()
    output = await client.run_command("echo more >> docs/new.md; cat windows.txt docs/new.md; git status -s")
    assert "1\r\n2\r\nNew\nmore\n D shop/old/legacy.py" in output


@on_sqlite_only
async def test_tasks_share_neither_changes_nor_packages_and_unused_copies_are_evicted(
    harness, client, git_host, monkeypatch
):
    await client.start_bot(git_host.build_definition())
    first_task = await client.start_task("First.")
    await client.call_tool("checkout_repository", name="shop")
    await client.run_command("echo first > README.md; mkdir build; touch build/package")
    await client.start_task("Second.")
    await client.call_tool("checkout_repository", name="shop")
    output = await client.run_command("cat README.md; ls build; touch /run/repositories/shop/objects/x")
    assert "# Shop" in output
    assert "No such file" in output
    assert "Read-only file system" in output
    assert len(list_working_copies(harness)) == 2

    monkeypatch.setattr(manager, "MAX_CACHED_COPY_COUNT", 1)
    await client.start_task("Third.")
    await client.call_tool("checkout_repository", name="shop")
    assert len(list_working_copies(harness)) == 1
    client.task = first_task
    assert (await client.run_command("cat README.md")).startswith("first\n")


@on_sqlite_only
async def test_worker_with_an_outdated_copy_gets_what_another_worker_changed(client, git_host, monkeypatch):
    managers = []
    get_thread_lock = manager.WorkingCopyManager.get_thread_lock
    monkeypatch.setattr(
        manager.WorkingCopyManager,
        "get_thread_lock",
        lambda self, run: managers.append(self) or get_thread_lock(self, run),
    )
    await client.start_bot(git_host.build_definition())
    await client.start_task()
    await client.call_tool("checkout_repository", name="shop")
    await client.run_command("echo first > README.md; mkdir build; touch build/package")
    first_copies, second_copies = managers[0]._copies, {}

    async def run_on_worker(copies, command):
        managers[0]._copies = copies
        return await client.run_command(command)

    await run_on_worker(second_copies, "echo second >> README.md; rm -r shop/old; echo file > shop/old")
    output = await run_on_worker(first_copies, "cat README.md shop/old; ls build")
    assert output.startswith("first\nsecond\nfile\npackage\n")
    await run_on_worker(second_copies, "git checkout README.md")
    assert (await run_on_worker(first_copies, "cat README.md shop/old")).startswith("# Shop\nfile\n")


@on_sqlite_only
async def test_only_new_paths_start_another_sandbox(harness, client, git_host, monkeypatch):
    await client.start_bot(git_host.build_definition())
    await client.start_task()
    await client.call_tool("checkout_repository", name="shop")
    commands = []
    run = BubblewrapSandbox.run

    def record_and_run(sandbox, command, workspace, timeout):
        commands.append(command)
        return run(sandbox, command, workspace, timeout)

    monkeypatch.setattr(BubblewrapSandbox, "run", record_and_run)
    monkeypatch.setattr(change_scanner, "_MAX_PREFETCHED_PATH_COUNT", 5)
    for command, expected_count in (
        ("mkdir -p src/build; touch src/{a,b} src/build/x", 2),
        ("echo edited | tee src/a >> README.md", 1),
        ("mkdir build; touch build/{1..9}", 2),
        ("mkdir many; touch many/{1..9}", 3),
        ("echo ignored > src/b; echo b > src/.gitignore", 2),
    ):
        commands.clear()
        await client.run_command(command)
        assert len(commands) == expected_count, command

    await harness.restart()
    output = await client.run_command("echo build/* src/*; cat src/a; ls many | wc -l")
    assert output.startswith("build/* src/a\nedited\n9\n")


@on_sqlite_only
async def test_bad_checkouts_name_their_cause(client, git_host):
    git_host.run_git("tag", "-a", "-m", "One", "v1", "main")
    git_host.commit_files({"ready": ""}, branch="release")
    await client.start_bot(
        git_host.build_definition(setup="cat ready"),
        git_host.build_definition(name="payroll", channels=["C0OTHER"]),
    )
    await client.start_task()

    async def check_out(name="shop", **args):
        return await client.call_tool("checkout_repository", name=name, **args)

    assert "no repository 'payroll' in this channel. It has: shop." in await check_out("payroll")
    git_host.is_token_valid = False
    assert "token is missing, wrong or expired" in await check_out()
    git_host.is_token_valid = True
    assert "no branch, tag or commit 'relase'. Did you mean 'release'?" in await check_out(ref="relase")
    assert "no branch, tag or commit" in await check_out(ref="--all")
    result = await check_out(ref="v1")
    assert "would go into main. The setup command `cat ready` failed with exit code 1" in result
    assert "ready: No such file" in result
    assert "would go into release. The setup command `cat ready` succeeded" in await check_out(ref="release")
    await client.run_command("echo kept > README.md")
    assert "has changes on top of release, which are kept" in await check_out(ref="main")
    await check_out()
    assert "kept" in await client.run_command("cat README.md")


@on_sqlite_only
async def test_limits_on_changes_and_disk_lose_no_change(client, git_host, monkeypatch):
    await client.start_bot(git_host.build_definition())
    await client.start_task()
    await client.call_tool("checkout_repository", name="shop")

    monkeypatch.setattr(stored_changes, "MAX_CHANGED_FILE_COUNT", 3)
    output = await client.run_command("echo kept > README.md; mkdir out; touch out/{1..5}")
    assert "not saved yet. A task may change 3 files" in output
    assert "not saved" not in await client.run_command("echo out/ >> .gitignore")
    # A reverted change no longer counts.
    for command in (
        "touch first",
        "rm first; touch second",
        "git checkout .gitignore; rm -r out; touch third",
    ):
        assert "not saved" not in await client.run_command(command)

    monkeypatch.setattr(disk_guard, "MAX_WORKING_COPY_BYTES", 5 * 2**20)
    filling_command = "while true; do head -c 2M /dev/zero >> big.log; sleep 0.05; done"
    assert "so the command was stopped" in await client.run_command(filling_command)
    output = await client.run_command("cat README.md big.log")
    assert output.startswith("kept\ncat: big.log: No such file")

    monkeypatch.setattr(disk_guard, "MAX_WORKING_COPY_BYTES", 2**40)
    monkeypatch.setattr(disk_guard, "MIN_FREE_BYTES", shutil.disk_usage(git_host.bare_directory).total)
    output = await client.run_command(filling_command)
    assert "disk does not have enough free space. Earlier changes are kept." in output
