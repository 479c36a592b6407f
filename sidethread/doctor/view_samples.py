"""A sample of each message and view that the bot sends, made by the code that renders the real ones."""

from dataclasses import replace

from agents.api import Connection
from agents.core.entities import InputRequest, Memory, Origin, Thread, Usage
from agents.core.steps import Step, UsageTotal
from agents.core.trigger_entities import Firing, Schedule
from agents.services.steps import VisibleSteps
from bot.slack.types import Json
from bot.text import MessagePayload, render_markdown_messages
from bot.views import (
    app_home,
    command_responses,
    connections,
    dm_choices,
    firings,
    input_requests,
    memories,
    modals,
    notices,
    reply_hints,
    schedules,
    steps,
)
from bot.views.shortcut import render_question, render_shortcut_modal
from bot.views.task_summary import render_task_summary
from bot.views.tasks import render_task_card

_USER_ID = "U012AB3CD"
_URL = "https://example.com/archives/C012AB3CD/p1"
_ANSWER = """\
# Heading

**Bold**, *italic*, ~~struck~~, `code` and [a link](https://example.com).

1. An item
   - A nested item

> A quote

---

```python
print("code")
```

| Name | Value |
|---|--:|
| A | 1 |
"""
_TASK = Thread(
    id="abc123",
    conversation_id="C012AB3CD:1.000001",
    channel_id="C012AB3CD",
    requester_id=_USER_ID,
    created_at=0,
    updated_at=0,
    agent_name="researcher",
    description="A sample task",
    status="running",
    progress_text="Reading",
    total_usage=Usage(calls=2, tokens=1500, dollars=0.01),
)
_FAILED_TASK = replace(_TASK, id="def456", status="error", ended_at=60)
_TASK_URLS = {_TASK.id: _URL, _TASK.conversation_id: _URL}
_APPROVAL = InputRequest(
    kind="approval",
    idempotency_key="sample",
    tool_name="deploy",
    args={"target": "staging", "replicas": 2},
    allowed_decisions=["approve", "edit", "reject"],
    id="sample",
    thread_id=_TASK.id,
    conversation_id=_TASK.conversation_id,
    number=1,
    requester_id=_USER_ID,
    created_at=0,
    next_timer_at=60,
)
_SCHEDULE = Schedule(
    id="abcd2345",
    channel_id=_TASK.channel_id,
    conversation_id=_TASK.conversation_id,
    owner_id=_USER_ID,
    task="Post a digest",
    cron="0 9 * * 1-5",
    timezone="UTC",
    next_run_at=86_400,
    created_at=0,
    last_status="answered",
    last_dollars=0.02,
)
_FIRING = Firing(
    id="sample",
    kind="schedule",
    name=_SCHEDULE.id,
    owner_id=_USER_ID,
    prompt=_SCHEDULE.task,
    conversation_id=_TASK.conversation_id,
    created_at=0,
)
_PULL_REQUEST = replace(
    _APPROVAL,
    tool_name="open_pull_request",
    args={"title": "Fix the total", "files": ["cart.py (changed)"], "diff": "@@ -1 +1 @@\n-\tmax\n+\tsum"},
    allowed_decisions=["approve", "reject"],
)
_STEP = Step(
    kind="tool",
    name="deploy",
    agent_name=_TASK.agent_name,
    user_id=_USER_ID,
    started_at=0,
    arguments='{"target": "staging"}',
    result="Deployed",
)
_QUESTION = replace(_APPROVAL, kind="question", tool_name="", text="Which region?", number=2)
_FORM = replace(
    _QUESTION,
    tool_name="deploy",
    args={},
    args_schema={"properties": {"region": {"enum": ["east", "west"], "default": "east"}}},
)
_SIGN_IN = replace(_APPROVAL, kind="sign_in", tool_name="tracker", approvers=[_USER_ID], number=3)
_CONNECTION = Connection("tracker", created_at=86_400)
_EDITED_APPROVAL = replace(_APPROVAL, status="approved", decided_by=_USER_ID, edited_args={"target": "prod"})


def render_message_samples() -> dict[str, MessagePayload]:
    memory = Memory(id=1, channel_id=_TASK.channel_id, text="A note", author_id=_USER_ID, created_at=0)
    new_memory = memories.render_new_memory(memory, "a web page")
    return {
        "answer": render_markdown_messages(_ANSWER)[0],
        "task card": render_task_card(_TASK, _URL, now=60),
        "task summary": render_task_summary([_TASK], [_FAILED_TASK], _TASK_URLS),
        "approval": _render_request(_APPROVAL),
        "pull request": _render_request(_PULL_REQUEST),
        "edited approval": _render_request(_EDITED_APPROVAL),
        "approver's copy": input_requests.render_approver_copy(
            _APPROVAL, input_requests.render_request_body(_APPROVAL).pages
        )[0],
        "shortcut question": render_question(_USER_ID, "What does it mean?", _URL),
        "hint": reply_hints.render_request_hint([_APPROVAL], reason_ts="1.000002"),
        "question": _render_request(_QUESTION),
        "MCP server's question": _render_request(_FORM),
        "sign-in": _render_request(_SIGN_IN),
        "list of connections": connections.render_connection_list([_CONNECTION], "/tasks", 1),
        "failure": notices.render_failure(_FAILED_TASK, "A sample cause"),
        "reminder": input_requests.render_reminder(_APPROVAL, [_USER_ID], _URL, now=60),
        "stop": notices.render_stopped(_TASK, _USER_ID),
        "refused upload": notices.render_upload_refused("a.txt", "restricted_action", _USER_ID),
        "truncated answer": notices.render_answer_truncated("missing_scope"),
        "choice of work to stop": dm_choices.render_stop_choices([_TASK], _TASK_URLS),
        "choice of requests": dm_choices.render_request_choices([_APPROVAL], _TASK_URLS),
        "stop in a DM": dm_choices.render_stopped(_TASK, _TASK_URLS),
        "decision in a DM": dm_choices.render_decided(_APPROVAL, _TASK_URLS, is_approved=True),
        "task list": command_responses.render_task_list([_TASK, _FAILED_TASK], 1, _TASK_URLS, "/tasks"),
        "schedule": schedules.render_schedule_card(_SCHEDULE),
        "deleted schedule": schedules.render_deleted_schedule(_SCHEDULE.task),
        "list of schedules": schedules.render_schedule_list([_SCHEDULE], "/tasks", 1),
        "start of a triggered thread": firings.render_root_message(_TASK, Origin("webhook", "ci", "1"), None),
        "denied schedule": firings.render_denial(_FIRING, _TASK.channel_id, "A sample reason"),
        "usage report": steps.render_usage([UsageTotal(_TASK.agent_name, 2, 1000, 500, 0.01)]),
        "new note": new_memory,
        "undone note": memories.render_undone_memory(new_memory.blocks, _USER_ID),
        "erased note": memories.render_erased_memory(memory.text),
        "list of notes": command_responses.render_memory_list([memory], "/tasks", 1),
    }


def render_view_samples() -> dict[str, Json]:
    home_sections = [
        *app_home.render_requests([(_APPROVAL, _TASK), (_QUESTION, _TASK)], _TASK_URLS),
        *app_home.render_unfinished_tasks([_TASK], _TASK_URLS),
        *schedules.render_home_schedules([_SCHEDULE]),
        *app_home.render_finished_tasks([_FAILED_TASK], _TASK_URLS),
        *connections.render_home_connections([_CONNECTION]),
    ]
    return {
        "App Home": app_home.render_home(home_sections, "A sample notice"),
        "App Home's error": app_home.render_home_error("A sample cause"),
        "Shortcut form": render_shortcut_modal("A message", "[]", is_in_thread=True),
        "Steps": steps.render_steps_modal(VisibleSteps([_STEP], has_hidden_text=True)),
        "Edit form": modals.render_edit_modal(_APPROVAL),
        "Reject form": modals.render_reject_modal(_APPROVAL),
        "MCP server's form": modals.render_answer_modal(_FORM),
        "Answer form": modals.render_answer_modal(_QUESTION),
    }


def _render_request(request: InputRequest) -> MessagePayload:
    pages = input_requests.render_request_body(request).pages
    return input_requests.render_request(request, _TASK, pages, [_USER_ID], _URL)[0]
