"""OAuth across real processes, against Authlib's authorization server."""

import re

import pytest

from tests.support.forked_process import ForkedProcess
from tests.support.oauth.browser import Browser, wait_for_link
from tests.support.oauth.fixtures import (  # noqa: F401
    AGENT_SOURCE,
    authorization,
    oauth_settings,
    tracker,
    write_mcp_config,
)

# ruff: noqa: F811

WHOAMI = "Who am I?"


@pytest.fixture(autouse=True)
def write_agent(deployment):
    (deployment.directory / "agent.py").write_text(AGENT_SOURCE)


async def test_two_people_act_as_themselves_across_a_restart_while_two_workers_race_to_refresh(
    scaled_deployment, authorization, tracker, oauth_settings
):
    deployment = scaled_deployment
    write_mcp_config(deployment.directory, tracker)
    port = oauth_settings.pop("port")
    deployment.settings |= oauth_settings | {"worker_conversations": 2, "log_level": "DEBUG"}
    processes = [await deployment.start("slack", port=port), *await deployment.start("worker", "worker")]
    users = {"ann": deployment.ann, "bob": deployment.bob}
    browsers = {account: Browser(account) for account in users}

    async def ask_all(*accounts):
        return [
            (account, await deployment.start_conversation(WHOAMI, users[account])) for account in accounts
        ]

    async def list_answering_pids(threads):
        answers = [
            await thread.wait_for_reply(f"account of {account}", timeout=40) for account, thread in threads
        ]
        return {re.search(r"process (\d+)", answer.content)[1] for answer in answers}

    # Every process dies while Ann is at the authorization server, and before Bob has opened his link.
    threads = await ask_all("ann", "bob")
    authorization_url = await browsers["ann"].confirm_link(
        await wait_for_link(deployment.slack, users["ann"])
    )
    link = await wait_for_link(deployment.slack, users["bob"])
    await deployment.wait_until_idle()
    for process in processes:
        await process.kill()
    for process in processes:
        await process.start()
    await browsers["ann"].open_page(await browsers["ann"].authorize_client(authorization_url))
    await browsers["bob"].sign_in(link)
    await list_answering_pids(threads)

    # A worker has two slots, so three calls with one grant involve both workers.
    for account in users:
        await deployment.wait_until_idle()
        authorization.expire_access_tokens()
        authorization.refresh_gate.clear()
        expected_count = tracker.rejection_count + 3
        threads = await ask_all(account, account, account)

        async def is_race_underway(count=expected_count):
            rows = await deployment.execute_sql(
                "SELECT DISTINCT worker_id FROM threads WHERE worker_id IS NOT NULL"
            )
            return len(rows) == 2 and tracker.rejection_count >= count

        await deployment.wait_until(is_race_underway)
        authorization.refresh_gate.set()
        assert len(await list_answering_pids(threads)) == 2

    assert (authorization.refreshed_users, authorization.reuse_count) == (["ann", "bob"], 0)
    assert sorted(tracker.calls) == [("whoami", "ann")] * 4 + [("whoami", "bob")] * 4
    output = "".join(process.output for process in processes)
    assert not [secret for secret in authorization.list_secrets() if secret in output]


async def test_the_operator_checks_makes_and_removes_the_shared_grant(
    deployment, authorization, tracker, oauth_settings
):
    async def run_command(*arguments, **settings):
        return await ForkedProcess(deployment.directory, *arguments, **deployment.settings | settings).spawn()

    write_mcp_config(deployment.directory, tracker, "shared")
    unconfigured = await run_command("run")
    assert await unconfigured.wait_for_exit() == 1
    assert all(name in unconfigured.output for name in ("PORT", "PUBLIC_URL", "ENCRYPTION_KEY"))
    deployment.settings |= oauth_settings
    doctor = await run_command("doctor")
    await doctor.wait_for_exit()
    assert f"Sign-ins go to {authorization.issuer}" in doctor.output
    await deployment.start("run")
    thread = await deployment.start_conversation(WHOAMI, deployment.bob)
    await thread.wait_for_reply("sidethread connect tracker")

    connect = await run_command("connect", "tracker")
    await connect.wait_for_output("token=")
    await Browser("robot").sign_in(re.search(r"http\S+", connect.output)[0])
    assert await connect.wait_for_exit() == 0
    await thread.send_message(WHOAMI)
    await thread.wait_for_reply("account of robot")

    assert await (await run_command("disconnect", "tracker")).wait_for_exit() == 0
    assert not authorization.tokens[0].is_refresh_valid
    await thread.send_message(WHOAMI)
    await thread.wait_for_reply("sidethread connect tracker", 2)
