"""The private hints for a reply that left a request open."""

from collections.abc import Sequence

from agents.api import InputRequest
from bot.text import MessagePayload
from bot.views.blocks import build_actions, build_button, build_section, build_text_message

REJECT_WITH_MESSAGE_ACTION = "reject_with_message"
_MAX_REQUEST_COUNT = 90  # their ids must fit in the 2,000 characters of a button's value

CANNOT_DECIDE_HINT = build_text_message(
    "An edit, or a message sent through an app, cannot answer my request, so it is still open. "
    "Use its buttons, or type a new reply."
)
QUESTION_HINT = build_text_message(
    "Others have spoken here, so I did not take that as your answer, and the question is still open. "
    "Mention me in your answer, or use the Answer button."
)
SIGN_IN_HINT = build_text_message(
    "I am still waiting for your sign-in, and will read your message after that. "
    "Use the Sign in button, or Decline to go on without it."
)


def render_request_hint(
    requests: Sequence[InputRequest], *, needs_mention: bool = False, reason_ts: str = ""
) -> MessagePayload:
    """With `reason_ts`, add a button that rejects `requests` with that message as the reason."""
    requests = requests[:_MAX_REQUEST_COUNT]
    numbers = ", ".join(str(request.number) for request in requests)
    is_single = len(requests) == 1
    suffix = "" if is_single else f" {requests[0].number}"
    text = (
        f"{'Others have spoken here, so I' if needs_mention else 'I'} did not take that as a decision. "
        f"{f'Request {numbers} is' if is_single else f'Requests {numbers} are'} still open: "
        f"reply `approve{suffix}` or `reject{suffix}`, or use the buttons."
    )
    if not reason_ts:
        return build_text_message(text)
    text += " I will read your message once that is decided."
    value = " ".join([reason_ts, *(request.id for request in requests)])
    label = f"Reject{'' if is_single else ' all'} and send my message"
    button = build_button(label, REJECT_WITH_MESSAGE_ACTION, value)
    return MessagePayload(text, [build_section(text), build_actions([button])])


def parse_button_value(value: str) -> tuple[str, list[str]]:
    """Return the message's `ts` and the request ids."""
    reason_ts, *request_ids = value.split()
    return reason_ts, request_ids
