"""Compares the user's actions with what Slack shows, what the model was shown and what the tools did."""

from collections import Counter

from tests.chaos.recording_model import REPLY_NAME, get_thread_name
from tests.chaos.simulated_user import list_requests

VIOLATION_KINDS = ("lost", "doubled", "misrouted", "stuck")


def find_violations(slack, conversations, model, call_log):
    """Return each violation as its kind and a description."""
    executions = Counter(call_log)
    violations = [*_check_workspace(slack, conversations), *_check_prompts(model)]
    for conversation in conversations:
        violations += _check_conversation(conversation, model, executions)
    return violations


def _check_workspace(slack, conversations):
    roots = {conversation.thread_client.ts for conversation in conversations}
    for channel in slack.channels.values():
        bot_messages = [message for message in channel.by_ts.values() if message.user == slack.bot_user_id]
        for message in bot_messages:
            if message.thread_ts is None and not message.text.startswith(("Task ", "tick at ")):
                yield "misrouted", f"at channel level: {message}"
            if message.streaming or {"Approve", "Cancel"} & {*message.buttons}:
                yield "stuck", f"still open: {message}"
        for root, replies in channel.threads.items():
            summaries = [reply for reply in replies if reply.text.startswith("Tasks:")]
            if len(summaries) > (root in roots):
                yield "doubled", f"summaries: {summaries}"
            elif root in roots and [summary.text for summary in summaries] != ["Tasks: finished"]:
                yield "stuck", f"the summary of {root}: {summaries}"
    for slack_thread, status in slack.statuses.items():
        if status != "active":
            yield "stuck", f"the status of {slack_thread} is {status}"


def _check_prompts(model):
    """Also those whose reply was never posted."""
    violations = set()
    for reply, names in model.prompt_names.items():
        thread = get_thread_name(reply)
        for name, count in Counter(names).items():
            if count > 1:
                violations.add(("doubled", f"{thread}'s model was shown {name} {count} times"))
            if "-" not in name and not name.startswith((f"{thread}m", f"{thread}r", f"{thread}j")):
                violations.add(("misrouted", f"{thread}'s model was shown {name}"))
    return sorted(violations)


def _check_conversation(conversation, model, executions):
    expected = list(conversation.sent)
    for job in conversation.jobs:
        tasks = conversation.list_task_threads(job)
        if len(tasks) != 1:
            yield "doubled" if tasks else "lost", f"{job.name} has {len(tasks)} cards"
            continue
        [task] = tasks
        expected += [reply for reply, _ in _list_replies(task)]
        expected += [f"cancelled-{task.id}"] if job.cancel_route in ("button", "word") else []
        # `_check_completion` counts the failure itself. Its report is due once, like any other.
        expected += [f"{status}-{task.id}"] if (status := _get_status(task)) in ("error", "timeout") else []
        yield from _check_thread(
            job.name, task, job.sent, model, is_interrupted=job.agent == "compiled" and job.update_route
        )
        yield from _check_completion(job, task)
        yield from _check_approvals(job, task, conversation.thread_client, model, executions[job.name])
        yield from _check_invoice(job, model, executions[f"invoice-{job.name}"])
    yield from _check_thread(conversation.name, conversation.thread_client, expected, model)


def _list_replies(thread_client):
    """The name of each of the model's replies in a Slack thread, with the names that it answers."""
    posts = [text.split() for text in thread_client.texts if REPLY_NAME.match(text)]
    return [(words[0], words[2:]) for words in posts]


def _check_thread(name, thread_client, expected, model, is_interrupted=False):
    replies = _list_replies(thread_client)
    if is_interrupted and replies:
        # That graph has a step after its answer. An update during that step leaves the answer unposted.
        unposted = [each for each in model.prompt_names[replies[0][0]] if REPLY_NAME.match(each)]
        replies = [*((reply, model.answered_names[reply]) for reply in unposted), *replies]
    posted = [reply for reply, _ in replies]
    for reply, count in Counter(posted).items():
        if count > 1:
            yield "doubled", f"{reply} was posted {count} times"
        if get_thread_name(reply) != name:
            yield "misrouted", f"{reply} was posted in {name}"
    serials = [int(REPLY_NAME.match(reply)[2]) for reply in dict.fromkeys(posted)]
    if serials != sorted(serials):
        yield "misrouted", f"{name}'s replies are out of order: {posted}"

    answered = Counter(each for names in dict(replies).values() for each in names)
    for each in Counter(expected) - answered:
        yield "lost", f"{name} never answered {each}"
    for each in answered - Counter(expected):
        yield "doubled", f"{name} answered {each} {answered[each]} times, and not {expected.count(each)}"
    # The history must hold all that people saw, and people must have seen all that it holds.
    if posted:
        history = {*model.prompt_names[posted[-1]], posted[-1]}
        for each in history ^ {*answered, *posted}:
            yield "lost", f"{each} is missing from {name}'s {'thread' if each in history else 'history'}"


def _get_status(task):
    return task.root.text.rpartition(": ")[2]


def _check_completion(job, task):
    status = _get_status(task)
    if status != ("cancelled" if job.cancel_route else "success") and "Cancel" not in task.root.buttons:
        yield "lost", f"{job.name} ended as {status}: {task.texts[-1:]}"
    if job.cancel_route and (notices := task.count_replies("Cancelled by")) != 1:
        yield "doubled" if notices else "lost", f"{job.name} has {notices} notices of its cancel"


def _check_invoice(job, model, execution_count):
    """The model makes this ungated call once, so any second execution is a repeat that nobody asked for."""
    if execution_count > 1:
        yield "doubled", f"{job.name} sent its invoice {execution_count} times"
    if model.invoice_results.get(job.name) == "invoiced" and not execution_count:
        yield "lost", f"{job.name} was told of an invoice that was never sent"


def _check_approvals(job, task, thread_client, model, executions):
    task_requests, conversation_requests = list_requests(task, job), list_requests(thread_client, job)
    if len(task_requests) != len(conversation_requests):
        counts = f"{len(task_requests)} requests in its thread and {len(conversation_requests)}"
        yield "lost", f"{job.name} has {counts} in the conversation"
    for copies in (task_requests, conversation_requests):
        first_asks = [r for r in copies if "unknown" not in r.content and "Withdrawn" not in r.content]
        if len(first_asks) > 1 + bool(job.update_route):
            yield "doubled", f"{job.name} asked {len(first_asks)} times for one call"
    for request, verdict in job.decided:
        outcomes = [
            {"Approve": "Approved by", "Reject": "Rejected by"}[verdict],
            *["Withdrawn"] * bool(job.update_route),
        ]
        if not any(outcome in request.content for outcome in outcomes):
            yield "lost", f"{job.name}'s request does not show {verdict}: {request}"

    approvals = sum("Approved by" in request.content for request in task_requests)
    if executions > approvals:
        yield "doubled", f"{job.name} ran its gated call {executions} times on {approvals} approvals"
    # A call may be cut off before it has any effect, but then somebody is told.
    is_exempt = job.update_route or any("unknown" in request.content for request in task_requests)
    if not executions and (job.name in model.deployed or (job.verdict == "Approve" and not is_exempt)):
        yield "lost", f"{job.name} never ran its approved call"
