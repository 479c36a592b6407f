"""Any order of start, update, cancel, approve, finish and crash, over the real transactions."""

import ast
import itertools
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from sqlalchemy import create_engine, select

import agents
from agents.core.entities import InboxMessage, InputRequestSpec, Thread
from agents.core.errors import UserFacingError
from agents.core.policy import RuntimePolicy
from agents.db.checkpoints import CheckpointRow
from agents.db.inbox import list_unread_messages
from agents.db.input_requests import list_open_requests
from agents.db.schema import metadata, threads
from agents.db.threads import list_ready_jobs
from agents.db.transaction import Transaction
from agents.services.commands import TaskSpec, cancel_thread, create_conversation, send_message, start_task
from agents.services.decisions import NotApproverError, apply_decision
from agents.services.input_requests import consume_approval
from agents.services.recovery import mark_waiting_for_worker, requeue_thread
from agents.services.run_lifecycle import (
    PendingChanges,
    RunResult,
    StaleEpochError,
    check_fencing_token,
    claim_thread,
    finish_run,
    save_step,
)
from agents.services.step_input import load_step_input

MAX_TASKS = 2
CONVERSATION_ID = "conversation"
EVERY_THREAD = select(threads).order_by(threads.c.created_at)
indexes = st.integers(0, 11)


def select_by_index(choices, index):
    return list(choices)[index % len(choices)]


@dataclass
class Run:
    """Simulates a graph, which reads its inbox, may call a gated tool, and answers."""

    thread_id: str
    epoch: int
    messages: list[InboxMessage]


@cache
def serialize_empty_database():
    with create_engine("sqlite://").begin() as connection:
        metadata.create_all(connection)
        return connection.connection.driver_connection.serialize()


@seed(3)
@settings(
    max_examples=100,
    phases=[Phase.generate],
    stateful_step_count=50,
    deadline=None,
    database=None,
    suppress_health_check=HealthCheck,
)
class ThreadStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.connection = create_engine("sqlite://").connect()
        self.connection.connection.driver_connection.deserialize(serialize_empty_database())
        self.counter = itertools.count(1)
        self.runs = []  # also those with a stale epoch
        self.calls = {}  # by thread: the key of the gated call that its checkpoint is at
        self.unused_approvals = defaultdict(int)  # by thread: approvals that no call has used yet
        self.expected_ids = defaultdict(list)  # by thread: the messages that it must read, in order
        self.history = defaultdict(list)
        self.answers = defaultdict(list)  # by task: since it last ended
        self.reports = []  # what each result must say
        self.write(create_conversation, CONVERSATION_ID, "channel", "ann")

    def write(self, operation, *args, **kwargs):
        transaction = Transaction(
            self.connection, RuntimePolicy(max_tasks_per_conversation=MAX_TASKS), is_write=True
        )
        transaction.now = next(self.counter)
        with self.connection.begin():
            result = operation(transaction, *args, **kwargs)
            transaction.flush_threads()
        self.threads = {row.id: Thread(**row._asdict()) for row in transaction.fetch_all(EVERY_THREAD)}
        self.ready_ids = [job.thread_id for job in list_ready_jobs(transaction)]
        self.open_requests = [
            request for thread in self.threads.values() for request in list_open_requests(transaction, thread)
        ]
        self.connection.rollback()
        return result

    def write_thread(self, thread_id, operation, *args, **kwargs):
        return self.write(
            lambda transaction: operation(transaction, transaction.get_thread(thread_id), *args, **kwargs)
        )

    def read_unread_messages(self, thread):
        with self.connection.begin():
            return list_unread_messages(Transaction(self.connection, RuntimePolicy(), is_write=False), thread)

    @property
    def tasks(self):
        return [thread for thread in self.threads.values() if thread.is_task]

    @property
    def current_runs(self):
        return [run for run in self.runs if run.epoch == self.threads[run.thread_id].epoch]

    def count_used_slots(self):
        return sum(
            task.status == "running" or (task.status == "pending" and task.is_ready) for task in self.tasks
        )

    # What people and the orchestrator do

    @precondition(lambda self: len(self.tasks) < 4)
    @rule(strategy=st.sampled_from(["interrupt", "enqueue"]))
    def start_new_task(self, strategy):
        call = f"call {next(self.counter)}"
        spec = TaskSpec(
            parent_tool_call_id=call,
            agent_name="helper",
            description=call,
            requester_id="ann",
            update_strategy=strategy,
        )
        is_full, before = self.count_used_slots() >= MAX_TASKS, len(self.tasks)
        task, again = (self.write_thread(CONVERSATION_ID, start_task, spec) for _ in range(2))
        assert (again.id, len(self.tasks)) == (task.id, before + 1)
        assert task.status == ("pending" if is_full else "running")
        self.expected_ids[task.id].append(f"brief:{task.id}")

    @rule(index=indexes, by_orchestrator=st.booleans())
    def send_update(self, index, by_orchestrator):
        before = select_by_index(self.threads.values(), index)
        sent = next(self.counter)
        message = InboxMessage(
            id=f"message {sent}", kind="message", text="more", sent_at=sent, author_id="ann"
        )
        for _ in range(2):  # as after a lost reply to the commit
            self.write_thread(before.id, send_message, message, overrides_requests=by_orchestrator)
        self.expected_ids[before.id].append(message.id)
        after = self.threads[before.id]
        assert not after.is_finished
        if (
            before.is_task
            and before.update_strategy == "interrupt"
            and (by_orchestrator or before.status != "waiting")
        ):
            assert (after.worker_id, after.resume_state != "resumable", after.status != "waiting") == (
                None,
                True,
                True,
            )
        elif not before.is_finished:
            assert (after.epoch, after.status) == (before.epoch, before.status)

    @precondition(lambda self: self.tasks)
    @rule(index=indexes, by_person=st.booleans())
    def cancel_task(self, index, by_person):
        task = select_by_index(self.tasks, index)
        if task.is_finished:
            with pytest.raises(UserFacingError):
                self.write(cancel_thread, task.id, "bob")
            return
        self.write(cancel_thread, task.id, "bob", notify_parent=by_person)
        assert self.threads[task.id].status == "cancelled"
        self.expected_ids[task.id].clear()
        self.record_completion(task.id, reported=by_person)

    @precondition(lambda self: self.open_requests)
    @rule(index=indexes, decision=st.sampled_from(["approve", "approve", "reject"]))
    def decide_request(self, index, decision):
        request = select_by_index(self.open_requests, index)
        with pytest.raises(NotApproverError):
            self.write(apply_decision, request.id, "bob", "approve")
        self.write(apply_decision, request.id, "ann", decision)
        with pytest.raises(UserFacingError):
            self.write(apply_decision, request.id, "ann", "approve")
        self.unused_approvals[request.thread_id] = int(decision == "approve")

    # What workers do

    @precondition(lambda self: self.ready_ids)
    @rule(index=indexes)
    def claim_ready_thread(self, index):
        thread_id = select_by_index(self.ready_ids, index)
        claim = self.write(claim_thread, thread_id, "worker")
        assert self.write(claim_thread, thread_id, "rival") is None
        if claim is None:
            if self.threads[thread_id].crash_count:
                assert self.current_runs, "a repeatedly crashed thread waits only for another run"
            else:
                self.record_failure(thread_id)
            return
        self.runs.append(Run(thread_id, claim.thread.epoch, claim.step_input.messages))
        if claim.thread.resume_state != "resumable":
            self.calls.pop(thread_id, None)
            assert any(message.triggers_run for message in claim.step_input.messages), (
                "a turn started with nothing to do"
            )
        elif claim.thread.update_strategy == "enqueue":
            assert not claim.step_input.messages, "a follow-up did not wait for the run to end"

    @precondition(lambda self: self.tasks)
    @rule(index=indexes)
    def exhaust_worker_capacity(self, index):
        self.write(mark_waiting_for_worker, select_by_index(self.tasks, index).id)

    @precondition(lambda self: self.current_runs)
    @rule(
        index=indexes,
        action=st.sampled_from(["continue", "call", "call", "answer", "fail", "crash", "drain"]),
    )
    def run_step(self, index, action):
        run = select_by_index(self.current_runs, index)
        if action == "crash":
            self.write(requeue_thread, run.thread_id, run.epoch, has_crashed=True)
        elif key := self.calls.get(run.thread_id):
            self.make_call(run, key, returns=action != "continue")
        else:
            self.save_changes(run)
            if action == "call":
                self.calls[run.thread_id] = f"call {next(self.counter)}"
            elif action != "continue":
                self.finish_with_result(
                    run, {"answer": "success", "fail": "error", "drain": "drained"}[action]
                )

    @precondition(lambda self: len(self.runs) > len(self.current_runs))
    @rule(index=indexes)
    def write_with_stale_epoch(self, index):
        run, before = (
            select_by_index([run for run in self.runs if run not in self.current_runs], index),
            self.threads,
        )
        self.runs.remove(run)
        with pytest.raises(StaleEpochError):
            self.write(check_fencing_token, run.thread_id, run.epoch)
        self.write(requeue_thread, run.thread_id, run.epoch, has_crashed=True)
        assert self.threads == before

    def make_call(self, run, key, *, returns):
        request = self.write_thread(
            run.thread_id,
            consume_approval,
            InputRequestSpec(kind="approval", idempotency_key=key, tool_name="deploy"),
        )
        if request.status == "open":
            if returns:  # otherwise another call of the same step keeps the run going
                self.finish_with_result(run, "paused")
            return
        if request.status == "approved":
            assert self.unused_approvals.pop(run.thread_id, 0), "a call ran with no approval of its own"
        if returns:
            del self.calls[run.thread_id]
            run.messages = self.write_thread(run.thread_id, load_step_input).messages
        else:
            self.write(requeue_thread, run.thread_id, run.epoch, has_crashed=True)

    def save_changes(self, run):
        changes = PendingChanges(
            checkpoint_rows=[CheckpointRow("", "", "", b"")],
            read_message_ids={message.id for message in run.messages},
        )
        sequence = self.threads[run.thread_id].save_sequence + 1
        for _ in range(2):
            self.write_thread(run.thread_id, save_step, sequence, changes)
        self.history[run.thread_id] += run.messages
        run.messages = self.write_thread(run.thread_id, load_step_input).messages

    def finish_with_result(self, run, kind):
        answer = f"[answer {next(self.counter)}]"
        self.write_thread(run.thread_id, finish_run, RunResult(kind, answer))
        if kind in ("success", "error") and run.thread_id != CONVERSATION_ID:
            self.answers[run.thread_id].append(answer)
            if self.threads[run.thread_id].is_finished:
                assert self.threads[run.thread_id].status == kind
                self.record_completion(run.thread_id)

    def record_failure(self, thread_id):
        self.expected_ids[thread_id].clear()
        if thread_id != CONVERSATION_ID and self.threads[thread_id].is_finished:
            self.record_completion(thread_id)

    def record_completion(self, task_id, *, reported=True):
        answers = self.answers.pop(task_id, [])
        self.reports += [(task_id, self.threads[task_id].status, answers)] if reported else []

    # Invariants

    @invariant()
    def check_no_thread_is_stuck(self):
        waiting_ids = {request.thread_id for request in self.open_requests}
        for thread in self.threads.values():
            assert (thread.status == "waiting") == (thread.id in waiting_ids)
            if thread.is_finished:
                assert (thread.is_ready, thread.worker_id) == (False, None)
                assert not any(message.triggers_run for message in self.read_unread_messages(thread))
            elif not (thread.is_ready or thread.worker_id or thread.id in waiting_ids):
                assert (thread.is_task, thread.status) == (True, "pending")
                assert self.count_used_slots() >= MAX_TASKS

    @invariant()
    def check_at_most_one_run_per_thread(self):
        leased_ids = [thread.id for thread in self.threads.values() if thread.worker_id]
        assert sorted(run.thread_id for run in self.current_runs) == sorted(leased_ids)

    def teardown(self):
        with self.connection:
            if sys.exception() is None:  # or this would hide the step that failed
                self.run_to_completion()
                self.check_messages_were_read_once_in_order()

    def check_messages_were_read_once_in_order(self):
        for thread_id, expected_ids in self.expected_ids.items():
            read = [message.id for message in self.history[thread_id]]
            assert len(read) == len(set(read))
            assert [message_id for message_id in read if message_id in expected_ids] == expected_ids
        results = [message for message in self.history[CONVERSATION_ID] if message.kind == "result"]
        for result, (task_id, status, answers) in zip(results, self.reports, strict=True):
            assert (result.tag_attributes["task_id"], result.tag_attributes["status"]) == (task_id, status)
            assert re.findall(r"\[answer \d+]", result.text) == answers

    def run_to_completion(self):
        for _ in range(300):
            if self.current_runs:
                self.run_step(0, "answer")
            elif self.open_requests:
                self.decide_request(0, "approve")
            elif self.ready_ids:
                self.claim_ready_thread(0)
            else:
                break
        assert all(thread.is_finished for thread in self.threads.values())


TestThreadStateMachine = pytest.mark.slow(ThreadStateMachine.TestCase)


def test_only_the_state_machine_assigns_the_state_of_a_thread():
    fields = {
        "status",
        "ended_at",
        "is_ready",
        "worker_id",
        "epoch",
        "resume_state",
        "crash_count",
        "completion_count",
    }
    package_directory = Path(agents.__file__).parent
    writers = {
        path.relative_to(package_directory.parent).as_posix()
        for path in [*package_directory.rglob("*.py"), *(package_directory.parent / "bot").rglob("*.py")]
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr in fields
        and ast.unparse(node.value) not in ("self", "step")  # a step has a status of its own
    }
    assert writers == {"agents/services/state_machine.py"}
