"""`open_pull_request`, against real git and the fake APIs."""

import pytest

from agents.repositories.definition import RepositoryDefinition
from sidethread.doctor.repositories import check_repository

pytestmark = pytest.mark.slow
on_sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


async def start_changed_task(client, git_host, provider="github", **definition):
    await client.start_bot(git_host.build_definition(provider), **definition)
    await client.start_task()
    await client.call_tool("checkout_repository", name="shop")
    await client.run_command("sed -i 's/a - b/a + b/' shop/prices.py")


@pytest.mark.parametrize(
    ("provider", "storage_settings"),
    [("github", "default"), ("gitlab", "scaled")],
    indirect=["storage_settings"],
)
async def test_approved_diff_is_pushed_and_a_reply_updates_the_same_request(
    harness, client, git_host, provider, tmp_path
):
    await start_changed_task(client, git_host, provider, interrupt_on={"open_pull_request": False})
    marker = tmp_path / "hook-ran"
    await client.run_command(
        "git commit -qam local; echo '* -diff' > .gitattributes; git mv shop/old shop/new; echo x > out.log;"
        f"git config core.fsmonitor 'touch {marker}'"
    )
    request = await client.request_pull_request(title="Fix\nadd", body="It subtracted.\r/merge\n/close")
    assert "title: Fix add" in request.content
    assert "shop/prices.py (changed)" in request.content
    assert [button["text"]["text"] for button in request.blocks[-2]["elements"]] == [
        "Approve",
        "Reject",
        "Reject with reason",
    ]
    assert git_host.list_task_branches() == []

    await harness.restart()
    assert f"Opened a draft pull request: {git_host.url}" in await client.approve_request(request)
    [branch], [hosted] = git_host.list_task_branches(), git_host.requests
    pushed_diff = git_host.run_git("diff", "main", branch)
    assert "-\treturn a - b\n+\treturn a + b" in pushed_diff
    assert pushed_diff in request.content
    assert "out.log" not in pushed_diff
    assert git_host.run_git("log", "--format=%an: %s", f"main..{branch}") == "Ann: Fix add"
    assert (hosted.branch, hosted.base_branch, hosted.is_draft) == (branch, "main", True)
    assert hosted.body.endswith("Requested by Ann in Slack.")
    assert git_host.quick_actions == []
    assert not marker.exists()

    await client.run_command("echo Adds. >> README.md")
    request = await client.request_pull_request(title="Fix and describe add")
    assert "prices.py" not in request.content
    assert "Updated the pull request" in await client.approve_request(request)
    assert git_host.requests == [hosted]
    assert hosted.title.endswith("Fix and describe add")
    assert hosted.is_draft
    assert git_host.run_git("rev-list", "--count", f"main..{branch}") == "2"

    hosted.is_open = False
    assert "merged or closed" in await client.call_tool(
        "open_pull_request", repository="shop", title="T", body=""
    )
    assert git_host.token not in str(client.prompts)


@on_sqlite_only
async def test_failed_pushes_name_their_cause_and_keep_the_changes(harness, client, git_host, caplog):
    await start_changed_task(client, git_host)
    await harness.slack.click_button(harness.ann, await client.request_pull_request(), "Reject")
    assert "reject" in (await client.wait_for_result()).lower()

    request = await client.request_pull_request()
    git_host.is_token_valid = False
    result = await client.approve_request(request)
    assert "token is wrong or expired" in result
    assert "changes are kept" in result

    git_host.is_token_valid, git_host.can_push = True, False
    assert "token lacks the right" in await client.open_pull_request()

    git_host.can_push = True
    hook = git_host.bare_directory / "hooks/pre-receive"
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\necho 'Commits must be signed. Token: {git_host.token}'\nexit 1\n")
    hook.chmod(0o755)
    result = await client.open_pull_request()
    assert "The remote rejected the push" in result
    assert "Commits must be signed. Token: [secret:" in result
    assert git_host.list_task_branches() == []

    hook.unlink()
    git_host.allows_drafts = False
    assert "not as a draft" in await client.open_pull_request()
    assert "a + b" in git_host.run_git("show", f"{git_host.requests[0].branch}:shop/prices.py")

    # The database, the mirror and the working copy.
    paths = (harness.project_directory / "data").rglob("*")
    stored_bytes = b"".join(path.read_bytes() for path in paths if path.is_file())
    assert b"Commits must be signed." in stored_bytes
    assert git_host.token.encode() not in stored_bytes
    assert git_host.token not in str([client.prompts, client.task.texts, caplog.text])


@on_sqlite_only
async def test_nul_byte_hides_no_code_from_the_approver(client, git_host):
    git_host.commit_files({"old.dat": b"\0deleted content"})
    await start_changed_task(client, git_host)
    await client.run_command(
        r"printf '// \0\377\nrunMarker()\n' > 'shop/[id].js'; printf '\0pixels' > Logo.PNG; rm old.dat"
    )
    request = await client.request_pull_request()
    assert "+// \\x00\\xff\n+runMarker()" in request.content
    assert "Logo.PNG (added)" in request.content
    assert "pixels" not in request.content
    assert "deleted content" not in request.content


@on_sqlite_only
async def test_other_remote_gets_a_branch_and_no_commit_of_another_is_overwritten(client, git_host):
    await start_changed_task(client, git_host, "git")
    assert "no pull request was opened" in await client.open_pull_request()
    [branch] = git_host.list_task_branches()

    await client.run_command("echo more >> README.md")
    request = await client.request_pull_request()
    git_host.commit_files({"review.txt": "A reviewer's commit"}, branch=branch)
    head = git_host.run_git("rev-parse", branch)
    assert "has commits that this task did not make" in await client.approve_request(request)
    assert git_host.run_git("rev-parse", branch) == head


@on_sqlite_only
async def test_nothing_is_pushed_if_the_files_change_after_the_diff_is_shown(harness, client, git_host):
    await start_changed_task(client, git_host)
    request = await client.request_pull_request()
    await harness.database.write(
        lambda transaction: transaction.connection.exec_driver_sql("UPDATE files SET kind = 'executable'")
    )
    assert "changed after the diff was shown" in await client.approve_request(request)
    assert git_host.list_task_branches() == []

    await client.run_command("git checkout -q .")
    assert "has no changes" in await client.call_tool(
        "open_pull_request", repository="shop", title="T", body=""
    )


@on_sqlite_only
async def test_long_diff_is_attached_whole_and_line_endings_follow_gitattributes(client, git_host):
    git_host.commit_files({".gitattributes": "*.bat text eol=crlf\n", "run.bat": "one\n"})
    await start_changed_task(client, git_host)
    await client.run_command(r"printf 'two\r\n' >> run.bat; seq 20000 > numbers.txt")
    await client.approve_request(await client.request_pull_request())
    [branch] = git_host.list_task_branches()
    assert git_host.run_git("cat-file", "-s", f"{branch}:run.bat") == str(len("one\ntwo\n"))
    [attachment] = [file for post in client.task.posts for file in post.files]
    assert git_host.run_git("diff", "main", branch) in attachment.content.decode()


@pytest.mark.parametrize(
    ("provider", "host_state", "status", "detail"),
    [
        ("github", {}, "ok", "default branch is main"),
        ("gitlab", {}, "ok", "open merge requests"),
        ("github", {"is_token_valid": False}, "FAIL", "wrong or expired"),
        ("git", {"can_push": False}, "FAIL", "cannot push (HTTP 403)"),
        ("gitlab", {"token_scopes": ["write_repository"]}, "FAIL", "needs the scope `api`"),
    ],
)
async def test_doctor_checks_the_rights_of_the_token(git_host, provider, host_state, status, detail):
    vars(git_host).update(host_state)
    result = await check_repository(RepositoryDefinition.model_validate(git_host.build_definition(provider)))
    assert result.status == status
    assert detail in result.detail


@pytest.mark.parametrize("provider", ["github", "gitlab"])
async def test_token_with_a_username_works_for_git_and_the_api(git_host, provider):
    definition = git_host.build_definition(provider, token=f"bot:{git_host.token}")
    assert (await check_repository(RepositoryDefinition.model_validate(definition))).status == "ok"
