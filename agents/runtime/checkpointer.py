"""The checkpointer of one run of one thread.

It keeps only what resuming needs. For each namespace, that is the latest checkpoint, its pending writes, and
the writes to each delta channel since that channel's last snapshot. Changes collect in memory until the run
saves them, in the transaction that checks its fencing token and marks its inbox messages read.

The start of a tool call is stored beside the root checkpoint, and is deleted by the save that ends its step.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    copy_checkpoint,
    get_checkpoint_id,
    writes_sort_key,
)

from agents.db.checkpoints import CheckpointRow
from agents.runtime.compat import PENDING_SENDS_CHANNEL
from agents.runtime.row_decoder import decode_row

_ROOT_NAMESPACE = ""
_HEAD_CHANNEL = ""  # the `channel` of the rows that hold a checkpoint and its pending writes
_TASK_RESULT_CHANNEL = "__return__"  # where LangGraph writes the result of a `@task`
_INTERRUPT_CHANNEL = "__interrupt__"
_MAX_INLINE_DECODE_BYTES = 50_000  # more would block the event loop


class PendingWrite(NamedTuple):
    """The order of the fields is part of the stored format."""

    task_path: str
    task_id: str
    write_index: int
    channel: str
    value: Any


class CheckpointChanges(NamedTuple):
    deleted_channels: list[tuple[str, str]]  # each with its namespace first; applied before `rows`
    rows: list[CheckpointRow]


class CheckpointListener(Protocol):
    def on_checkpoint(self, writes: Sequence[PendingWrite], *, has_tool_calls: bool) -> None:
        """`writes` are those that the new root checkpoint includes."""

    async def save_changes(self) -> None: ...


@dataclass(slots=True)
class _Namespace:
    checkpoint: Checkpoint | None = None
    metadata: CheckpointMetadata = field(default_factory=CheckpointMetadata)
    parent_id: str | None = None
    # By checkpoint id, because a step's writes can arrive before the checkpoint that it started from.
    writes: dict[str, dict[tuple[str, int], PendingWrite]] = field(default_factory=dict)
    delta_histories: dict[str, DeltaChannelHistory] = field(default_factory=dict)
    unsaved_entries: dict[str, list[Sequence[Any]]] = field(default_factory=dict)
    has_call_records: bool = True  # False for a checkpoint in the first format, which recorded no starts

    def list_pending_writes(self) -> list[PendingWrite]:
        writes = self.writes.get(self.checkpoint["id"], {}) if self.checkpoint else {}
        return sorted(writes.values(), key=lambda w: writes_sort_key(w.task_path, w.task_id, w.write_index))

    def count_next_tasks(self) -> int:
        if self.checkpoint is None:
            return 0
        triggers = [channel for channel in self.checkpoint.get("updated_channels") or () if ":" in channel]
        return len(triggers) + len(self.checkpoint["channel_values"].get(PENDING_SENDS_CHANNEL, ()))

    def has_unrecorded_task(self, checkpoint_id: str, task_id: str) -> bool:
        """Return whether the task follows a checkpoint without call records, and did not pause."""
        if self.has_call_records or not self.checkpoint or self.checkpoint["id"] != checkpoint_id:
            return False
        writes = self.list_pending_writes()
        return not any(write.task_id == task_id and write.channel == _INTERRUPT_CHANNEL for write in writes)

    def apply_entry(self, channel: str, entry: Sequence[Any]) -> None:
        match entry:
            case ["checkpoint", checkpoint, metadata, *parent_ids]:
                self.checkpoint, self.metadata = checkpoint, metadata
                self.parent_id = next(iter(parent_ids), None)
                self.has_call_records = bool(parent_ids)
            case ["pending", checkpoint_id, *fields]:
                write = PendingWrite(*fields)
                self.writes.setdefault(checkpoint_id, {})[write.task_id, write.write_index] = write
            case ["seed", value]:
                self.delta_histories[channel] = {"seed": value, "writes": []}
            case ["delta", task_id, value]:
                history = self.delta_histories.setdefault(channel, {"writes": []})
                history["writes"].append((task_id, channel, value))

    def record_entry(self, channel: str, *entry: Any) -> None:
        self.apply_entry(channel, entry)
        self.unsaved_entries.setdefault(channel, []).append(entry)


class FencedCheckpointSaver(BaseCheckpointSaver[int]):
    def __init__(self, listener: CheckpointListener, rows: list[CheckpointRow]) -> None:
        super().__init__()
        self._listener = listener
        self._undecoded_rows = rows
        self._namespaces: dict[str, _Namespace] = {}
        self._started_calls: dict[str, bool] = {}  # by call key, as earlier runs recorded them
        self._deleted_channels: set[tuple[str, str]] = set()
        self._stored_channels = {(row.namespace, row.channel) for row in rows}

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        await self._load_rows()
        name, namespace = self._get_namespace(config)
        checkpoint = namespace.checkpoint
        if checkpoint is None or get_checkpoint_id(config) not in (None, checkpoint["id"]):
            return None
        return CheckpointTuple(
            _build_config(config, name, checkpoint["id"]),
            copy_checkpoint(checkpoint),
            namespace.metadata.copy(),
            _build_config(config, name, namespace.parent_id) if namespace.parent_id else None,
            [(write.task_id, write.channel, write.value) for write in namespace.list_pending_writes()],
        )

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """Yield at most the latest checkpoint."""
        if config is None or limit == 0 or (latest := await self.aget_tuple(config)) is None:
            return
        if before and (before_id := get_checkpoint_id(before)) and latest.checkpoint["id"] >= before_id:
            return
        if all(latest.metadata.get(key) == value for key, value in (filter or {}).items()):
            yield latest

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        histories = self._get_namespace(config)[1].delta_histories
        return {channel: histories.get(channel, {"writes": []}) for channel in channels}

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._load_rows()
        namespace = self._get_namespace(config)[1]
        for index, (channel, value) in enumerate(writes):
            write = PendingWrite(task_path, task_id, WRITES_IDX_MAP.get(channel, index), channel, value)
            namespace.record_entry(_HEAD_CHANNEL, "pending", get_checkpoint_id(config), *write)
        # The writes of a step's only node are saved with the checkpoint that follows at once. One of several
        # nodes may wait long for the others, and a `@task` for the node that called it.
        if namespace.count_next_tasks() > 1 or any(channel == _TASK_RESULT_CHANNEL for channel, _ in writes):
            await self._listener.save_changes()

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await self._load_rows()
        name, namespace = self._get_namespace(config)
        is_input = "input" in (metadata.get("source"), namespace.metadata.get("source"))
        applied_writes = self._replace_checkpoint(name, checkpoint, metadata, get_checkpoint_id(config))
        if name == _ROOT_NAMESPACE:
            self._delete_finished_subgraphs()
            has_tool_calls = bool(checkpoint["channel_values"].get(PENDING_SENDS_CHANNEL))
            self._listener.on_checkpoint(applied_writes, has_tool_calls=has_tool_calls)
        # The input is safe in the inbox until the first step has written something, and the last step is
        # saved with the run's result.
        if namespace.count_next_tasks() and (not is_input or namespace.list_pending_writes()):
            await self._listener.save_changes()
        return _build_config(config, name, checkpoint["id"])

    def record_call_state(self, call_key: str, *, is_started: bool) -> None:
        """Add the record to the next save. A call that pauses is recorded as not started."""
        self._namespaces[_ROOT_NAMESPACE].record_entry(_HEAD_CHANNEL, "call", call_key, is_started)

    def was_call_started(self, call_key: str, checkpoint_id: str, task_id: str) -> bool:
        """Return whether an earlier run may have started the call, which `task_id` makes."""
        if call_key in self._started_calls:
            return self._started_calls[call_key]
        return any(
            namespace.has_unrecorded_task(checkpoint_id, task_id) for namespace in self._namespaces.values()
        )

    def take_changes(self) -> CheckpointChanges:
        deleted_channels = self._deleted_channels & self._stored_channels
        self._deleted_channels = set()
        entries = [
            (name, channel, entry)
            for name, namespace in self._namespaces.items()
            for channel in list(namespace.unsaved_entries)
            for entry in namespace.unsaved_entries.pop(channel)
        ]
        self._stored_channels -= deleted_channels
        self._stored_channels |= {(name, channel) for name, channel, _ in entries}
        rows = [
            CheckpointRow(name, channel, *self.serde.dumps_typed(entry)) for name, channel, entry in entries
        ]
        return CheckpointChanges(list(deleted_channels), rows)

    def _replace_checkpoint(
        self, name: str, checkpoint: Checkpoint, metadata: CheckpointMetadata, parent_id: str | None
    ) -> list[PendingWrite]:
        """Return the previous checkpoint's pending writes, which `checkpoint` includes."""
        namespace = self._namespaces[name]
        applied_writes = namespace.list_pending_writes()
        previous_values = namespace.checkpoint["channel_values"] if namespace.checkpoint else {}
        # LangGraph lists here the delta channels that it will rebuild by replaying their writes.
        replayed_channels = metadata.get("counters_since_delta_snapshot") or {}
        for channel in namespace.delta_histories.keys() - replayed_channels.keys():
            self._delete_channel(name, channel)
        for channel in replayed_channels.keys() & previous_values.keys():
            namespace.record_entry(channel, "seed", previous_values[channel])
        for write in applied_writes:
            if write.channel in replayed_channels:
                namespace.record_entry(write.channel, "delta", write.task_id, write.value)
        self._delete_channel(name, _HEAD_CHANNEL)
        namespace.writes = {
            checkpoint_id: writes
            for checkpoint_id, writes in namespace.writes.items()
            if checkpoint_id >= checkpoint["id"]
        }
        namespace.record_entry(_HEAD_CHANNEL, "checkpoint", checkpoint, metadata, parent_id)
        for write in namespace.list_pending_writes():
            namespace.record_entry(_HEAD_CHANNEL, "pending", checkpoint["id"], *write)
        return applied_writes

    def _delete_finished_subgraphs(self) -> None:
        # A namespace that contains a task id belongs to one call, which ended with the step that made it.
        for name in [name for name in self._namespaces if ":" in name]:
            for channel in [_HEAD_CHANNEL, *self._namespaces[name].delta_histories]:
                self._delete_channel(name, channel)
            del self._namespaces[name]

    def _delete_channel(self, name: str, channel: str) -> None:
        self._namespaces[name].delta_histories.pop(channel, None)
        self._namespaces[name].unsaved_entries.pop(channel, None)
        self._deleted_channels.add((name, channel))

    def _get_namespace(self, config: RunnableConfig) -> tuple[str, _Namespace]:
        name = config["configurable"].get("checkpoint_ns", _ROOT_NAMESPACE)
        if name not in self._namespaces:
            self._namespaces[name] = _Namespace()
        return name, self._namespaces[name]

    async def _load_rows(self) -> None:
        rows, self._undecoded_rows = self._undecoded_rows, []
        if sum(len(row.data) for row in rows) > _MAX_INLINE_DECODE_BYTES:
            await asyncio.to_thread(self._decode_rows, rows)
        else:
            self._decode_rows(rows)

    def _decode_rows(self, rows: list[CheckpointRow]) -> None:
        for row in rows:
            namespace = self._namespaces.setdefault(row.namespace, _Namespace())
            match decode_row(self.serde, row):
                case ["call", call_key, is_started]:
                    self._started_calls[call_key] = is_started
                case entry:
                    namespace.apply_entry(row.channel, entry)


def _build_config(config: RunnableConfig, namespace: str, checkpoint_id: str) -> RunnableConfig:
    thread_id = config["configurable"]["thread_id"]
    return {
        "configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    }
