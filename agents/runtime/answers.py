"""The result of a run, from the history that a local or remote graph ended with."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from agents.runtime.context_messages import get_notice_kind
from agents.runtime.inline_reasoning import strip_inline_reasoning
from agents.runtime.responses import StopReason, describe_stop_reason, finalize_response, get_stop_reason
from agents.services.run_lifecycle import RunResult

NO_ANSWER = "The model ended its turn without an answer."
NO_REPLY_RESULT = "Nothing was posted."


def ends_with_no_reply(history: Sequence[BaseMessage]) -> bool:
    """Return whether `history` ends with a step whose only call was a successful `no_reply`."""
    match history[-2:]:
        case [AIMessage(), ToolMessage(name="no_reply", content=content)]:
            return content == NO_REPLY_RESULT
    return False


def build_run_result(history: Sequence[BaseMessage], *, is_task: bool) -> RunResult:
    """Return a success, whose text may be empty, or an error for a task whose answer is incomplete."""
    if not history or isinstance(last_message := history[-1], HumanMessage):
        return RunResult("success")
    if not isinstance(last_message, AIMessage):
        return RunResult("success", last_message.text.strip())
    reason = get_stop_reason(last_message)
    answer = finalize_response(last_message, reason).text.strip()
    if not is_task:
        return RunResult("success", answer)
    result = prepend_tool_call_text(history, answer)
    if reason is not StopReason.COMPLETE:
        cause = f"The task has no complete answer: {describe_stop_reason(reason)}."
        return RunResult("error", cause, incomplete_answer=result)
    if result and not answer:
        return RunResult("error", NO_ANSWER, incomplete_answer=result)
    return RunResult("success", result)


def prepend_tool_call_text(history: Sequence[BaseMessage], answer: str) -> str:
    """Add to `answer` what the model wrote beside this turn's last tool calls, which may be its findings."""
    for message in reversed(history[:-1]):
        if isinstance(message, AIMessage):
            text = strip_inline_reasoning(message.text).strip() if message.tool_calls else ""
            return answer if text in answer else f"{text}\n\n{answer}".strip()
        if isinstance(message, HumanMessage) and not get_notice_kind(message):
            break
    return answer
