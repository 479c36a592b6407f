"""A failure of the remote server or the network is either retried or reported with its cause."""

import logging

import pytest

from agents.runtime import agent_protocol_client
from tests.support.remote.scripts import define_remote_subagent, respond_as_orchestrator
from tests.support.remote.servers import KEY
from tests.support.servers import find_free_port

START, STREAM, STATUS = r"POST /threads/\S+/runs", r"GET \S+/stream", r"GET \S+/runs/[^/]+"


@pytest.fixture
def storage_settings():
    """Use SQLite only: these tests do not depend on the database."""
    return {}


@pytest.fixture
def start_bot_and_task(proxy, jobs, harness):
    async def start_with_task(text, **fields):
        await harness.start(respond_as_orchestrator, subagents=[define_remote_subagent(proxy.url) | fields])
        return await harness.start_conversation(jobs.build_start_command(text)), await harness.wait_for_task()

    return start_with_task


async def assert_task_fails(conversation, task, cause):
    await task.wait_for_reply(cause)
    await task.wait_for_card_text("error")
    assert cause in (await conversation.wait_for_reply("Report (error)")).content


async def test_unreachable_server_error_names_the_host(start_bot_and_task, monkeypatch):
    monkeypatch.setattr(agent_protocol_client, "FIRST_CONTACT_TIMEOUT_SECONDS", 0)
    host = f"127.0.0.1:{find_free_port()}"
    await assert_task_fails(
        *await start_bot_and_task("work a", url=f"http://{host}"), f"{host} cannot be reached"
    )


async def test_unknown_graph_error_names_the_graph(start_bot_and_task):
    await assert_task_fails(*await start_bot_and_task("work a", graph_id="helpr"), "has no graph named helpr")


@pytest.mark.parametrize(
    "response_fields",
    [
        {"status": 404},
        {"text": "<html>Sign in</html>"},
        {"status": 307, "headers": {"Location": "/elsewhere"}},
    ],
    ids=["not_found", "html_page", "redirect"],
)
async def test_non_agent_server_url_is_reported(start_bot_and_task, proxy, response_fields):
    proxy.response_overrides[".*"] = response_fields
    await assert_task_fails(*await start_bot_and_task("work a"), "Check the subagent's url")
    assert proxy.requests == ["POST /threads"]


async def test_rejected_key_is_reported_and_keys_are_never_logged_or_stored(proxy, jobs, harness, caplog):
    caplog.set_level(logging.INFO)
    invalid_key = "wr0ng-and-still-s3cret"
    unauthorized_subagent = define_remote_subagent(
        proxy.url, name="refused", headers={"Authorization": f"Bearer {invalid_key}"}
    )
    await harness.start(
        respond_as_orchestrator, subagents=[define_remote_subagent(proxy.url), unauthorized_subagent]
    )
    jobs.finish("a")
    conversation = await harness.start_conversation(jobs.build_start_command("work b", "refused"))
    await assert_task_fails(conversation, await harness.wait_for_task(), "refused the request (401)")
    await conversation.send_message(jobs.build_start_command("work a"))
    await conversation.wait_for_reply("Report (success)")
    await harness.stop()

    stored_bytes = b"".join(
        path.read_bytes() for path in (harness.project_directory / "data").iterdir() if path.is_file()
    )
    assert b"refused the request" in stored_bytes
    for output in (
        stored_bytes.decode("latin-1"),
        harness.slack.format_state(),
        caplog.text,
        str(harness.model.prompts),
    ):
        assert KEY not in output
        assert invalid_key not in output


async def test_server_gets_its_own_headers_and_no_key_from_the_environment(proxy, jobs, harness, monkeypatch):
    for prefix in ("LANGGRAPH", "LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_API_KEY", KEY)
    subagents = [
        define_remote_subagent(proxy.url, headers={"x-api-key": f"{KEY}\n"}),
        define_remote_subagent(proxy.url, name="vendor", headers={}),
    ]
    await harness.start(respond_as_orchestrator, subagents=subagents)
    conversation = await harness.start_conversation(jobs.build_start_command("recall", "vendor"))
    await assert_task_fails(conversation, await harness.wait_for_task(), "refused the request (401)")
    await conversation.send_message(jobs.build_start_command("recall"))
    await conversation.wait_for_reply("Report (success)")


@pytest.mark.parametrize(("command", "reply"), [("recall", "recall more"), ("deploy a", "approve")])
async def test_thread_deleted_on_the_server_fails_the_task(
    start_bot_and_task, list_runs, harness, command, reply
):
    conversation, task = await start_bot_and_task(command)
    await task.wait_for_reply(command.split()[0])
    await harness.wait_until_idle()
    await list_runs.client.threads.delete((await list_runs(task))[0]["thread_id"])
    await task.send_message(reply)
    await assert_task_fails(conversation, task, "no longer has this task's thread")


@pytest.mark.parametrize("tool", ["work", "deploy", "publish"])
async def test_run_cancelled_on_the_server_during_downtime_is_reported(
    start_bot_and_task, jobs, list_runs, harness, tool
):
    conversation, task = await start_bot_and_task(f"{tool} a")
    if tool != "work":
        await task.wait_for_reply("name: a")
        await task.send_message("approve")
    await jobs.wait_until_running("a")
    await harness.stop()
    run = (await list_runs(task))[0]
    await list_runs.client.runs.cancel(run["thread_id"], run["run_id"], wait=True)
    await harness.start_service()
    await assert_task_fails(conversation, task, "stopped on the remote server")
    assert jobs.started == ["a"]


async def test_outage_during_a_run_is_shown_on_the_card_and_repeats_no_work(
    start_bot_and_task, proxy, jobs, monkeypatch
):
    monkeypatch.setattr(agent_protocol_client, "STREAM_IDLE_TIMEOUT_SECONDS", 1)
    conversation, task = await start_bot_and_task("work a")
    await jobs.wait_until_running("a")
    proxy.response_overrides[".*"] = {"status": 503}
    proxy.abort_connections()
    await task.wait_for_card_text("Waiting for the server")
    jobs.finish("a")
    proxy.response_overrides.clear()
    await conversation.wait_for_reply("Report (success): Outcome: finished a.")
    await task.wait_for_card_text("success")
    assert "2 model calls" in task.root.content
    assert proxy.count_requests(START) == 1


async def test_retry_after_a_long_outage_stops_the_old_run_first(
    start_bot_and_task, proxy, jobs, harness, monkeypatch
):
    monkeypatch.setattr(agent_protocol_client, "STREAM_IDLE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(agent_protocol_client, "OUTAGE_TIMEOUT_SECONDS", 0)
    conversation, task = await start_bot_and_task("work a")
    await jobs.wait_until_running("a")
    proxy.response_overrides[".*"] = {"status": 502}
    await assert_task_fails(conversation, task, "status 502")
    proxy.response_overrides.clear()
    await harness.slack.click_button(harness.ann, task.root, "Retry")
    await jobs.wait_until_stopped("a")
    await conversation.wait_for_reply("Report (success)")


async def test_card_warns_when_a_cancel_does_not_reach_the_server(
    start_bot_and_task, proxy, jobs, monkeypatch
):
    monkeypatch.setattr(agent_protocol_client, "OUTAGE_TIMEOUT_SECONDS", 0)
    _, task = await start_bot_and_task("work a")
    await jobs.wait_until_running("a")
    proxy.response_overrides[r"POST \S+/cancel"] = {"status": 503}
    await task.send_message("stop")
    await task.wait_for_card_text("may still finish")


async def test_start_with_a_lost_response_is_not_repeated(start_bot_and_task, proxy, jobs):
    blocked_start = proxy.block_request(START, block_response=True)
    conversation, _ = await start_bot_and_task("work a")
    await blocked_start.blocked.wait()
    proxy.abort_connections()
    jobs.finish("a")
    await conversation.wait_for_reply("Report (success): Outcome: finished a.")
    assert (proxy.count_requests(START), jobs.started) == (1, ["a"])


async def test_cancel_before_the_start_completes_still_stops_the_run(
    start_bot_and_task, proxy, list_runs, harness
):
    blocked_start = proxy.block_request(START)
    conversation, task = await start_bot_and_task("work a")
    await blocked_start.blocked.wait()
    await task.send_message("stop")
    await conversation.wait_for_reply("Report (cancelled)")
    await harness.wait_until_idle()
    blocked_cancel = proxy.block_request(r"POST \S+/cancel", block_response=True)
    blocked_start.released.set()
    await blocked_cancel.blocked.wait()
    blocked_cancel.released.set()

    async def is_interrupted():  # the server acknowledges a cancel before it stops the run
        return [run["status"] for run in await list_runs(task)] == ["interrupted"]

    await harness.slack.wait_until(is_interrupted)


async def test_run_is_streamed_without_polling(start_bot_and_task, proxy, jobs):
    conversation, task = await start_bot_and_task("work a")
    await jobs.wait_until_running("a")
    jobs.send_progress("a", "Halfway")
    await task.wait_for_card_text("Halfway")
    assert (proxy.count_requests(STREAM), proxy.count_requests(STATUS)) == (1, 0)
    jobs.finish("a")
    await conversation.wait_for_reply("Report (success)")


@pytest.mark.parametrize("fault", ["refused", "silent"])
async def test_failed_stream_falls_back_to_polling(start_bot_and_task, proxy, jobs, monkeypatch, fault):
    monkeypatch.setattr(agent_protocol_client, "STREAM_IDLE_TIMEOUT_SECONDS", 0.5)
    if fault == "refused":
        proxy.response_overrides[STREAM] = {"status": 404}
    else:
        for _ in range(100):
            proxy.block_request(STREAM)
    conversation, _ = await start_bot_and_task("work a")
    await jobs.wait_until_running("a")
    jobs.finish("a")
    await conversation.wait_for_reply("Report (success): Outcome: finished a.")


@pytest.mark.timeout(400)
async def test_200_concurrent_tasks_do_not_block_a_cancel(agent_server, jobs, harness):
    names = [f"job{number}" for number in range(200)]
    await harness.start(
        respond_as_orchestrator,
        subagents=[define_remote_subagent(agent_server.url, notify_parent=False)],
        settings={"max_tasks_per_conversation": 200},
    )
    await harness.start_conversation("\n".join(jobs.build_start_command(f"work {name}") for name in names))
    await jobs.wait_until_running(*names, timeout=150)
    task = await harness.wait_for_task("work job0 ")
    await task.send_message("stop")
    await jobs.wait_until_stopped("job0")
    jobs.finish(*names)
    await harness.slack.wait_until(
        lambda: sum("success" in card.text for card in harness.list_task_cards()) == 199, 150
    )
    assert sorted(jobs.started) == sorted(names)
