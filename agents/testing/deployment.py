"""Runs the real worker on a temporary SQLite database."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.language_models import BaseChatModel

from agents.cluster.job_queue import InMemoryJobQueue
from agents.cluster.pubsub import PubSub
from agents.core.chat_reader import ChatReader
from agents.core.errors import ConfigurationError
from agents.core.policy import RuntimePolicy
from agents.core.suggestions import suggest_name
from agents.core.trigger_definitions import ScheduleTrigger
from agents.db.database import Database, create_sqlite_engine
from agents.db.schema import metadata
from agents.graph.agent_definition import AgentDefinition
from agents.project.loader import open_project
from agents.runtime.worker import Worker
from agents.services.schedules import sync_declared_schedules
from agents.testing.tool_recorder import CallConsumer, RecordingExecutor

type Model = str | BaseChatModel


@asynccontextmanager
async def run_worker(
    project_directory: Path,
    agent: AgentDefinition,
    policy: RuntimePolicy,
    chat_reader: ChatReader,
    add_call: CallConsumer,
) -> AsyncIterator[Database]:
    async with AsyncExitStack() as stack:
        data_directory = Path(stack.enter_context(TemporaryDirectory(prefix="sidethread-test-")))
        engine = create_sqlite_engine(data_directory / "test.db")
        await asyncio.to_thread(metadata.create_all, engine)
        pubsub, job_queue = PubSub(), InMemoryJobQueue(policy)
        database = Database(engine, policy, pubsub.publish_notifications, job_queue)
        stack.push_async_callback(asyncio.to_thread, database.close)
        project = await stack.enter_async_context(
            open_project(project_directory, agent, policy, chat_reader, data_directory)
        )
        schedules = [trigger for trigger in agent.triggers if isinstance(trigger, ScheduleTrigger)]
        await database.write(sync_declared_schedules, schedules)
        executors = {name: RecordingExecutor(each, add_call) for name, each in project.executors.items()}
        await stack.enter_async_context(Worker(database, job_queue, executors).run_jobs(pubsub))
        yield database


def replace_models(
    agent: AgentDefinition, model: Model | None, subagent_models: Mapping[str, Model]
) -> AgentDefinition:
    """`model` also replaces the subagents' own, so that a scripted test calls no provider."""
    names = [subagent.name for subagent in agent.subagents if not subagent.has_own_graph]
    for name in subagent_models:
        if name not in names:
            raise ConfigurationError(
                f"subagent_models: no subagent named {name!r} takes a model. {suggest_name(name, names)}"
            )
    subagents = [
        subagent.model_copy(update={"model": subagent_models.get(subagent.name) or model or subagent.model})
        for subagent in agent.subagents
    ]
    return agent.model_copy(update={"model": model or agent.model, "subagents": subagents})
