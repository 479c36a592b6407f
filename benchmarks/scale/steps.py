"""How a step and a turn grow with the history, beside LangChain's model call with the same messages."""

import itertools
import shutil
import statistics
from time import perf_counter
from typing import Any

import openai
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI

from agents.graph.model.providers import adapt_model
from benchmarks import report
from benchmarks.environment import ThreadClient
from benchmarks.options import Options
from benchmarks.processes import PROJECTS_DIRECTORY
from benchmarks.report import Column
from benchmarks.sidethread_system import SidethreadSystem, prepare_sidethread
from tests.support.fake_provider import Call, FakeProvider, Request

_ANSWER = "Finished."
_SAMPLES_PER_ROUND = 3  # few, because each one lengthens the history


class _ScriptedModel:
    """Makes `calls` one at a time, and then answers."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.request_times: list[float] = []
        self.last_body: dict[str, Any] = {}

    def __call__(self, request: Request) -> str | Call:
        self.request_times.append(perf_counter())
        self.last_body = request.body
        return self.calls.pop() if self.calls else _ANSWER

    async def measure_turn(self, thread: ThreadClient, *calls: Call) -> float:
        self.calls, self.request_times = list(calls), []
        sent_at = await thread.send_message("Continue.")
        return await thread.wait_for_reply(_ANSWER) - sent_at


async def measure_history_growth(setup: str, options: Options) -> Column:
    model, round_count = _ScriptedModel(), options.rounds or options.select_size(7, 1)
    column: Column = {}
    async with (
        FakeProvider(model, keep=False) as provider,
        openai.DefaultAioHttpClient() as client,
        prepare_sidethread(setup, options, {"OPENAI_BASE_URL": provider.openai_url}) as system,
    ):
        shutil.copy(PROJECTS_DIRECTORY / "history_agent.py", system.project_directory / "agent.py")
        await system.start_process()
        fields: dict[str, Any] = {"model": "gpt-5.5", "base_url": provider.openai_url, "api_key": "none"}
        stock_model = ChatOpenAI(**fields, use_responses_api=False, streaming=True, http_async_client=client)
        bare_models = {"stock": stock_model, "as Sidethread sets it up": adapt_model(stock_model)}
        await _measure_sidethread(system, model, 0, 1)  # warm-up
        for message_count in options.select_size((10, 400, 2000), (10, 40)):
            latencies = await _measure_sidethread(system, model, message_count, round_count)
            for name, bare_model in bare_models.items():
                samples = await _measure_model_calls(bare_model, model.last_body, round_count)
                latencies[f"LangChain's call, {name}"] = samples
            for name, samples in latencies.items():
                column[f"{message_count:,} messages: {name}, ms"] = report.format_ms(
                    statistics.median(samples)
                )
    return column


async def _measure_sidethread(
    system: SidethreadSystem, model: _ScriptedModel, message_count: int, round_count: int
) -> dict[str, list[float]]:
    """A step lasts from one model request to the next, and includes a tool call that queries the database."""
    turn_latencies: list[float] = []
    step_latencies: list[float] = []
    for _ in range(round_count):
        thread = system.environment.create_thread()
        await model.measure_turn(thread, Call("extend_history", {"message_count": message_count - 10}))
        for _ in range(_SAMPLES_PER_ROUND):
            turn_latencies.append(await model.measure_turn(thread))
        await model.measure_turn(thread, *[Call("list_schedules")] * _SAMPLES_PER_ROUND)
        step_latencies += [end - start for start, end in itertools.pairwise(model.request_times)]
    return {"a new turn": turn_latencies, "a step": step_latencies}


async def _measure_model_calls(model: BaseChatModel, body: dict[str, Any], count: int) -> list[float]:
    messages, latencies = convert_to_messages(body["messages"]), []
    for _ in range(count):
        started_at = perf_counter()
        await model.bind_tools(body["tools"]).ainvoke(messages)
        latencies.append(perf_counter() - started_at)
    return latencies
