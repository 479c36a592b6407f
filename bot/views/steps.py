"""The modal that lists a thread's steps, and a person's own usage."""

from collections.abc import Sequence
from itertools import batched

from agents.api import Step, StepStatus, UsageTotal, VisibleSteps
from bot.slack.types import Json
from bot.text import MessagePayload, escape_mrkdwn, render_preformatted, truncate_line
from bot.views.blocks import build_context, build_plain_text, build_section, build_text_message, format_count
from bot.views.tasks import format_dollars, format_duration, format_token_count

USAGE_DAY_COUNT = 30
# With these limits a modal stays under Slack's 100 blocks.
MAX_STEP_COUNT = 230
_MAX_DETAILED_STEP_COUNT = 30
_LINES_PER_BLOCK = 8
_MAX_TEXT_LENGTH = 500
_MAX_AGENT_COUNT = 10
_STATUS_ICONS: dict[StepStatus, str] = {"success": "✅", "error": "❌", "interrupted": "🚫"}


def render_steps_modal(visible_steps: VisibleSteps) -> Json:
    steps, has_hidden_text = visible_steps
    blocks: list[Json] = []
    if has_hidden_text:
        blocks.append(
            build_context("Some details are hidden, because they may hold what I read for someone else.")
        )
    if len(steps) == MAX_STEP_COUNT:
        blocks.append(build_context(f"These are the latest {MAX_STEP_COUNT} steps."))
    for batch in batched(steps[:-_MAX_DETAILED_STEP_COUNT], _LINES_PER_BLOCK, strict=False):
        blocks.append(build_section("\n".join(map(_format_step_line, batch))))
    for step in steps[-_MAX_DETAILED_STEP_COUNT:]:
        blocks.append(build_section(_format_step_line(step)))
        if text := "\n→ ".join(map(_truncate_text, filter(None, [step.arguments, step.result]))):
            blocks += render_preformatted(text)[0]
    return {
        "type": "modal",
        "title": build_plain_text("Steps"),
        "close": build_plain_text("Close"),
        "blocks": blocks or [build_section("No step has finished yet.")],
    }


def render_usage(totals_by_agent: Sequence[UsageTotal]) -> MessagePayload:
    if not totals_by_agent:
        return build_text_message(f"You have used nothing in the last {USAGE_DAY_COUNT} days.")
    lines = [f"*Your last {USAGE_DAY_COUNT} days:* {_format_totals(totals_by_agent)}"]
    lines += [
        f"{escape_mrkdwn(truncate_line(total.key, 40))}: {_format_totals([total])}"
        for total in totals_by_agent[:_MAX_AGENT_COUNT]
    ]
    return build_text_message("\n".join(lines))


def _format_totals(totals: Sequence[UsageTotal]) -> str:
    parts = [
        format_count(sum(total.model_calls for total in totals), "model call"),
        format_token_count(sum(total.input_tokens + total.output_tokens for total in totals)),
        format_dollars(sum(total.cost_usd for total in totals)),
    ]
    return " · ".join(filter(None, parts))


def _format_step_line(step: Step) -> str:
    name = "Model" if step.kind == "model" else escape_mrkdwn(truncate_line(step.name, 40))
    seconds = step.duration_seconds
    parts = [
        f"{_STATUS_ICONS[step.status]} *{name}*",
        f"{seconds:.1f} s" if seconds < 60 else format_duration(seconds),
        format_token_count(step.input_tokens + step.output_tokens),
        format_dollars(step.cost_usd),
    ]
    return " · ".join(filter(None, parts))


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}…"
