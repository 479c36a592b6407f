"""Short system messages."""

from collections.abc import Iterable, Sequence

from agents.api import InputRequest, NotApproverError, Thread, UserFacingError
from bot.text import MessagePayload, escape_mrkdwn, render_preformatted, truncate_line
from bot.views.blocks import build_actions, build_button, build_context, build_section, format_mentions
from bot.views.tasks import build_steps_button

MENTION_REQUIRED = "Others have joined this thread, so from here on I act only when someone mentions me."
RATE_LIMITED = (
    "You are sending messages faster than I take them, so I am skipping some. Send them again in a minute."
)
NOTHING_TO_DECIDE = "There was no request waiting for that answer, so I did nothing with it."
AMBIGUOUS_ANSWER = "Several questions are open here. Use the Answer button on the one you mean."
TIMED_OUT = (
    "I cannot reach my database or Slack just now, so that may not have gone through. Please try again."
)


def format_error(error: UserFacingError) -> str:
    if isinstance(error, NotApproverError):
        return f"Only {format_mentions(error.approver_ids)} can decide that request. It is still open."
    return escape_mrkdwn(truncate_line(str(error), 500))


def format_message_deferred(approver_ids: Iterable[str]) -> str:
    return f"I will read that once {format_mentions(approver_ids)} has answered the open request."


def format_ambiguous_decision(requests: Sequence[InputRequest]) -> str:
    options = ", ".join(
        f"{request.number} (`{escape_mrkdwn(truncate_line(request.tool_name or request.kind, 40))}`)"
        for request in requests[:10]
    )
    example = min(requests, key=lambda request: request.kind == "question")  # a question cannot be approved
    return f"Which request do you mean: {options}? Reply like `approve {example.number}`, or use its buttons."


def render_notice(text: str) -> MessagePayload:
    return MessagePayload(text, [build_context(text)])


def render_stopped(thread: Thread, user_id: str) -> MessagePayload:
    """`user_id` is empty if the operator stopped `thread`."""
    verb = "Cancelled" if thread.is_task else "Stopped"
    actor = f"<@{user_id}>" if user_id else "the operator"
    return MessagePayload(f"{verb}.", [build_context(f"{verb} by {actor}.")])


def render_failure(thread: Thread, cause: str) -> MessagePayload:
    title = "⚠️ This task failed." if thread.is_task else "⚠️ I could not finish that."
    actions = build_actions([build_button("Retry", "retry", thread.id), build_steps_button(thread)])
    blocks = [build_section(title), *render_preformatted(cause)[0], actions]
    return MessagePayload(f"{title} {escape_mrkdwn(truncate_line(cause, 300))}", blocks)


def format_fallback_note(channel_id: str) -> str:
    return f"I could not post this in its thread in <#{channel_id}>, so here it is."


def prepend_fallback_note(payload: MessagePayload, channel_id: str) -> MessagePayload:
    """Explain why a message meant for `channel_id` is in a DM."""
    has_buttons = any(block["type"] == "actions" for block in payload.blocks)
    note = build_context(
        format_fallback_note(channel_id),
        "Use its buttons: a reply here starts a new conversation." if has_buttons else "",
    )
    return MessagePayload(payload.text, [note, *payload.blocks])


def render_upload_refused(file_name: str, error_code: str, recipient_id: str) -> MessagePayload:
    """`recipient_id` got the file in a DM instead. It is empty if that failed too."""
    text = escape_mrkdwn(f"I could not share {truncate_line(file_name, 200)}: Slack answered {error_code}.")
    return render_notice(f"{text} {_format_file_redirect(recipient_id)}".rstrip())


def render_answer_truncated(error_code: str) -> MessagePayload:
    cause = escape_mrkdwn(f"Slack did not accept it as a file ({error_code})")
    return render_notice(f"The answer is too long to post in full, and {cause}. Ask me for the rest.")


def _format_file_redirect(recipient_id: str) -> str:
    return recipient_id and f"I sent it to <@{recipient_id}> in a direct message instead."


def append_file_reference(payload: MessagePayload, file_name: str, recipient_id: str = "") -> MessagePayload:
    """`recipient_id` is set if the thread refused the file, and that user got it in a DM."""
    redirect = recipient_id and f", which I could not share here. {_format_file_redirect(recipient_id)}"
    reference = build_context(f"That is the beginning. All of it is in the file {file_name}{redirect or '.'}")
    return MessagePayload(payload.text, [*payload.blocks, reference])
