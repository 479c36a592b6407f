"""Real processes, killed with SIGKILL, in single, split and hybrid deployments."""

import json

import pytest

from tests.support.forked_process import ForkedProcess
from tests.support.processes import run_sidethread
from tests.support.remote.scripts import define_remote_subagent
from tests.support.remote.servers import ROOT

START = r"POST /threads/\S+/runs"
AGENT = """
from agents import define_deep_agent
from agents.testing import ScriptedModel
from tests.support.remote import graph
from tests.support.remote.scripts import respond_as_orchestrator

local = dict(name="local", description="Helps.", model=graph.model, tools=graph.tools, **{{"async": True}})
agent = define_deep_agent(
    model=ScriptedModel(respond_as_orchestrator),
    tools=[graph.work],
    background_tools=["work"],
    idempotent_tools=["work"],
    subagents=[local, *{0!r}],
)
"""


@pytest.fixture
def create_process(workspace, tmp_path):
    def create_with_subagents(*subagents, role="run", **settings):
        (tmp_path / "agent.py").write_text(AGENT.format(subagents))
        return ForkedProcess(tmp_path, role, **workspace.slack_settings, pythonpath=ROOT, **settings)

    return create_with_subagents


@pytest.fixture
def scaled_settings(postgres, redis):
    return {"database_url": postgres.create_database(), "redis_url": redis.url}


async def wait_until_all_reported(conversation):
    """Replies are ordered, so any duplicate report is posted before the reply to this message."""
    await conversation.send_message("list running")
    await conversation.wait_for_reply("No tasks.")


def count_reports(conversation, text):
    return sum(post.count(text) for post in conversation.texts if "Report" in post)


async def test_local_remote_and_background_tasks_each_report_once_after_a_kill(
    create_process, agent_server, jobs, list_runs, workspace
):
    async with create_process(define_remote_subagent(agent_server.url)) as bot:
        commands = [
            jobs.build_start_command("work here", "local"),
            jobs.build_start_command("deploy there"),
            f"run aside on {jobs.port}",
        ]
        conversation = await workspace.start_conversation("\n".join(commands))
        request = await conversation.wait_for_reply("name: there")
        await jobs.wait_until_running("here", "aside")

        await bot.kill()
        await bot.start()
        await workspace.slack.wait_for_connections()
        await workspace.slack.click_button(workspace.ann, request, "Approve")
        await jobs.wait_until_running("here", "there", "aside")

        await bot.kill()
        jobs.finish("here", "there", "aside")
        await bot.start()
        for name in ("here", "there", "aside"):
            await conversation.wait_for_reply(f"finished {name}")
        await wait_until_all_reported(conversation)
    assert [count_reports(conversation, f"finished {name}") for name in ("here", "there", "aside")] == [
        1,
        1,
        1,
    ]
    assert conversation.count_replies("asks to run") == 1
    assert jobs.started.count("there") == 1
    assert len(workspace.list_task_cards()) == 3
    assert (
        len(await list_runs(await workspace.wait_for_task("deploy there"))) == 2
    )  # one run until the interrupt, and one after it
    assert "Traceback" not in bot.output


async def test_remote_run_starts_once_at_every_crash_point(create_process, proxy, jobs, list_runs, workspace):
    crash_points = {
        "creating": ("work", "POST /threads", True),
        "unsent": ("work", START, False),
        "unconfirmed": ("work", START, True),
        "following": ("work", r"GET \S+/stream", True),
        "ended": ("work", r"GET \S+/state", True),
        "unresumed": ("deploy", START, False),
        "resumed": ("deploy", START, True),
    }
    jobs.finish("ended")
    async with create_process(define_remote_subagent(proxy.url)) as bot:
        conversation, tasks = await workspace.start_conversation("Hello"), {}
        for name, (tool, request, block_response) in crash_points.items():
            if tool == "work":
                blocked_request = proxy.block_request(request, block_response=block_response)
            await conversation.send_message(jobs.build_start_command(f"{tool} {name}"))
            task = tasks[name] = await workspace.wait_for_task(f"{tool} {name}")
            if tool == "deploy":
                await task.wait_for_reply("asks to run")
                blocked_request = proxy.block_request(request, block_response=block_response)
                await task.send_message("approve")
            await blocked_request.blocked.wait()

        await bot.kill()
        await bot.start()
        jobs.finish(*crash_points)
        for name in crash_points:
            await conversation.wait_for_reply(f"finished {name}")
        await wait_until_all_reported(conversation)
    assert sorted(jobs.started) == sorted(crash_points)
    for name, (tool, *_) in crash_points.items():
        assert count_reports(conversation, f"finished {name}") == 1
        assert len(await list_runs(tasks[name])) == 1 + (tool == "deploy")


async def test_task_cancelled_during_downtime_is_stopped_on_the_server(
    create_process, agent_server, jobs, workspace, tmp_path
):
    async with create_process(define_remote_subagent(agent_server.url)) as bot:
        conversation = await workspace.start_conversation(jobs.build_start_command("work a then work b"))
        task = await workspace.wait_for_task()
        await jobs.wait_until_running("a")
        await bot.kill()
        assert (await run_sidethread("tasks", "cancel", task.id, directory=tmp_path))[0] == 0
        assert list(jobs.running) == ["a"]
        await bot.start()
        await jobs.wait_until_stopped("a")
        await conversation.wait_for_reply("Report (cancelled)")
    assert jobs.started == ["a"]


async def test_second_worker_takes_over_the_remote_run_of_a_killed_worker(
    create_process, scaled_settings, agent_server, jobs, list_runs, workspace
):
    async with (
        create_process(role="slack", **scaled_settings),
        create_process(
            define_remote_subagent(agent_server.url), role="worker", **scaled_settings
        ) as first_worker,
    ):
        conversation = await workspace.start_conversation(jobs.build_start_command("work a"))
        task = await workspace.wait_for_task()
        await jobs.wait_until_running("a")
        await task.wait_for_card_text("Using work")
        async with create_process(define_remote_subagent(agent_server.url), role="worker", **scaled_settings):
            await first_worker.kill()
            jobs.send_progress("a", "Still at it")
            await task.wait_for_card_text("Still at it", timeout=60)
            jobs.finish("a")
            await conversation.wait_for_reply("Report (success): Outcome: finished a.")
            await task.wait_for_card_text("success")
            await wait_until_all_reported(conversation)
    assert (conversation.count_replies("Report"), len(await list_runs(task))) == (1, 1)
    assert "2 model calls" in task.root.content


async def test_langgraph_json_graph_keeps_its_interrupt_after_a_kill(
    create_process, jobs, workspace, tmp_path
):
    (tmp_path / "helper.py").write_text("from tests.support.remote.graph import graph\n")
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"helper": "./helper.py:graph"}}))
    jobs.finish("a", "b")
    async with create_process({"name": "helper", "description": "Helps.", "graph_id": "helper"}) as bot:
        conversation = await workspace.start_conversation(jobs.build_start_command("work a then deploy b"))
        request = await conversation.wait_for_reply("name: b")
        await bot.kill()
        await bot.start()
        await workspace.slack.wait_for_connections()
        await workspace.slack.click_button(workspace.ann, request, "Approve")
        await conversation.wait_for_reply("Report (success): Outcome: finished a; finished b.")
    assert jobs.started == ["a", "b"]
