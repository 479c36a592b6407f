"""The fake model, which records every prompt.

Every message has a name that identifies its thread. `c7` is a conversation and `c7j2` one of its jobs;
`c7m1` is a message to the conversation and `c7j2r90` a reply by the job. Each reply lists what it answers,
so anything lost, doubled or misrouted shows in Slack.
"""

import itertools
import re
from dataclasses import dataclass, field, replace

from tests.support.fake_provider import Call, Failure

MESSAGE_NAME = re.compile(r"\bc\d+(?:j\d+)?m\d+\b")
REPLY_NAME = re.compile(r"\b(c\d+(?:j\d+)?)r(\d+)\b")
_MERGED_MESSAGE = re.compile(r"<(\w+)[^>]*>\n.*?\n</\1>|[^\n]+", re.DOTALL)
_CONTEXT_UPDATE = re.compile(
    r'<notice>\n(Today is|Unfinished tasks|No tasks)|<overheard from="this DM so far"'
)
_RESULT = re.compile(r'<task_result task_id="(\w+)".* status="(\w+)"')


@dataclass(kw_only=True)
class Job:
    """What is planned for one task, and what its person then did."""

    name: str
    agent: str
    seconds: float
    verdict: str | None  # on its gated call, if it makes one
    update_route: str | None
    cancel_route: str | None
    invoice_fault: str = ""  # the fault during its call to `send_invoice`
    sent: list[str] = field(default_factory=list)
    decided: list[tuple[object, str]] = field(default_factory=list)  # each request, and the answer given


def get_thread_name(name):
    return re.match(r"c\d+(j\d+)?", name)[0]


class RecordingModel:
    def __init__(self):
        self.jobs = {}
        self.failure_status = None  # the HTTP status with which the provider is failing
        self.prompt_names = {}  # by reply: the messages, results and replies in the prompt that led to it
        self.answered_names = {}  # by reply: what it answers
        self.deployed = set()  # the jobs that were told that their gated call ran
        self.invoice_results = {}  # by job: what it was told of its call to `send_invoice`
        self._reply_numbers = itertools.count(1)

    def __call__(self, request):
        if self.failure_status:
            return Failure(self.failure_status)
        turns = [part for turn in request.messages for part in _split_turn(turn)]
        thread = get_thread_name(MESSAGE_NAME.search(turns[0].text)[0])
        last_reply_index = max(
            (n for n, turn in enumerate(turns) if turn.role == "assistant" and turn.text), default=-1
        )
        new = [turn for turn in turns[last_reply_index + 1 :] if turn.role == "user"]
        if thread in self.jobs and (call := self._get_next_call(self.jobs[thread], turns)):
            return call
        reply = f"{thread}r{next(self._reply_numbers)}"
        self.prompt_names[reply], self.answered_names[reply] = _list_names(turns), _list_names(new)
        tool_calls = [call for turn in new for call in self._parse_tool_calls(turn.text)]
        return [" ".join([reply, "heard", *self.answered_names[reply]]), *tool_calls]

    def _get_next_call(self, job, turns):
        calls = {call.id: call.name for turn in turns for call in turn.calls}
        outcomes = [turn.text for turn in turns if calls.get(turn.call_id) == "deploy_job"]
        if "deployed" in outcomes:
            self.deployed.add(job.name)
        if job.cancel_route:
            return Call("wait_seconds", {"seconds": 2})
        if turns[-1].role == "user":
            return Call("wait_seconds", {"seconds": job.seconds})
        invoice_results = [turn.text for turn in turns if calls.get(turn.call_id) == "send_invoice"]
        if not invoice_results:
            arguments = {"job": job.name, "seconds": job.seconds / 2, "fault": job.invoice_fault}
            return Call("send_invoice", arguments)
        self.invoice_results[job.name] = invoice_results[0]
        if job.verdict and all("was stopped" in outcome for outcome in outcomes):
            return Call("deploy_job", {"job": job.name, "seconds": job.seconds})
        return None

    def _parse_tool_calls(self, text):
        for name in re.findall(r"start (\w+)", text):
            yield Call(
                "start_async_task", {"subagent_type": self.jobs[name].agent, "description": f"{name}m0"}
            )
        for task_id, message in re.findall(r"update (\w+) with (\w+)", text):
            yield Call("update_async_task", {"task_id": task_id, "message": message})
        for task_id in re.findall(r"call off (\w+)", text):
            yield Call("cancel_async_task", {"task_id": task_id})


def _split_turn(turn):
    """Chat completions gets consecutive user messages as one. Context updates and DM context are left out."""
    if turn.role != "user":
        return [turn]
    texts = (match[0] for match in _MERGED_MESSAGE.finditer(turn.text))
    return [replace(turn, text=text) for text in texts if not _CONTEXT_UPDATE.match(text)]


def _list_names(turns):
    names = []
    for turn in turns:
        if result := _RESULT.match(turn.text):
            names += [found[0] for found in REPLY_NAME.finditer(turn.text)]
            names += [] if result[2] == "success" else [f"{result[2]}-{result[1]}"]
        elif turn.role != "tool" and turn.text:
            first = (MESSAGE_NAME if turn.role == "user" else REPLY_NAME).search(turn.text)
            names.append(first[0] if first else "nameless")
    return names
