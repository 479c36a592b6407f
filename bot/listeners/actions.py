"""Button clicks and modal submissions. Slack never redelivers them, so each is stored before its ack."""

import re

from slack_bolt.async_app import AsyncAck, AsyncApp

from agents.api import (
    Decision,
    InvalidArgumentError,
    Transaction,
    UserFacingError,
    apply_decision,
    cancel_thread,
    delete_grant,
    erase_memories,
    get_decidable_request,
    list_visible_steps,
    reject_with_message,
    retry_thread,
    revoke_tokens,
)
from bot.delivery.sign_in_links import create_link_message
from bot.listeners.context import ListenerContext
from bot.listeners.schedule_actions import execute_schedule_action
from bot.slack.types import Json
from bot.text import truncate_line
from bot.views import connections, modals, notices, reply_hints, schedules, steps
from bot.views.memories import render_undone_memory

_MODAL_RENDERERS = {
    "edit": modals.render_edit_modal,
    "answer": modals.render_answer_modal,
    "reject_with_reason": modals.render_reject_modal,
}


def register_listeners(app: AsyncApp, context: ListenerContext) -> None:
    @app.action(re.compile(".*"))
    async def handle_click(ack: AsyncAck, body: Json, action: Json) -> None:
        user_id, container = body["user"]["id"], body.get("container", {})
        channel_id = container.get("channel_id")
        try:
            async with context.authorize_request(user_id, channel_id, _find_request_id(action)):
                confirmation = await _execute_action(context, action, body)
            # An ephemeral task list cannot be edited to show the result.
            is_shown = container.get("is_ephemeral") or action["action_id"] == connections.SIGN_IN_ACTION
            feedback = confirmation if is_shown else ""
        except UserFacingError as error:
            feedback = notices.format_error(error)
        await ack()
        if channel_id is None:  # the click was in App Home
            context.home.handle_visit(user_id, feedback)
        elif feedback:
            context.supervisor.spawn_task(_send_ephemeral_message(context, container, user_id, feedback))

    @app.view(re.compile("^(edit|answer|reject)$"))
    async def handle_submission(ack: AsyncAck, body: Json, view: Json) -> None:
        user_id, request_id = body["user"]["id"], view["private_metadata"]
        input_values = {
            block_id: inputs["text"].get("value") or ""
            for block_id, inputs in view["state"]["values"].items()
        }
        argument_names: dict[str, str] = {}
        try:
            async with context.authorize_request(user_id, None, request_id):
                request = await context.database.read(get_decidable_request, request_id, user_id)
                argument_names = modals.get_argument_names(request)
                await context.database.write(
                    _apply_submission, view["callback_id"], request_id, user_id, input_values
                )
        except UserFacingError as error:
            block_id = _find_invalid_block_id(error, argument_names)
            if block_id not in input_values:  # Slack shows an error only under an input
                block_id = next(iter(input_values), "")
            await ack(response_action="errors", errors={block_id: truncate_line(str(error), 300)})
        else:
            await ack()


def _find_request_id(action: Json) -> str:
    """Return an empty string if `action` decides no request."""
    action_id, value = action["action_id"], action.get("value", "")
    if action_id == reply_hints.REJECT_WITH_MESSAGE_ACTION:
        return reply_hints.parse_button_value(value)[1][0]
    return value if action_id in ("approve", "reject", "allow", *_MODAL_RENDERERS) else ""


async def _execute_action(context: ListenerContext, action: Json, body: Json) -> str:
    """Return a confirmation, or an empty string if the action needs none."""
    database, action_id, value = context.database, action["action_id"], action.get("value", "")
    user_id = body["user"]["id"]
    match action_id:
        case "approve" | "reject" | "allow":
            await database.write(apply_decision, value, user_id, action_id)
        case reply_hints.REJECT_WITH_MESSAGE_ACTION:
            message_id, request_ids = reply_hints.parse_button_value(value)
            await database.write(reject_with_message, request_ids, user_id, message_id)
            return "Rejected, with your message as the reason."
        case _ if render := _MODAL_RENDERERS.get(action_id):
            request = await database.read(get_decidable_request, value, user_id)
            await context.installation.client.call_once(
                "views.open", trigger_id=body["trigger_id"], view=render(request)
            )
        case _ if action_id in schedules.ACTIONS:
            return await execute_schedule_action(context, action, body)
        case connections.SIGN_IN_ACTION:
            return await create_link_message(database, context.installation.users, value, user_id)
        case connections.DISCONNECT_ACTION:
            if grant := await database.write(delete_grant, value, user_id):
                context.supervisor.spawn_task(revoke_tokens(grant))
            return connections.format_disconnected(value)
        case "steps":
            visible_steps = await database.read(list_visible_steps, value, user_id, steps.MAX_STEP_COUNT)
            await context.installation.client.call_once(
                "views.open", trigger_id=body["trigger_id"], view=steps.render_steps_modal(visible_steps)
            )
        case "cancel":
            thread = await database.write(cancel_thread, value, user_id)
            return f"Cancelled `{thread.id}`." if thread.is_task else "Stopped."
        case "retry":
            await database.write(retry_thread, value)
            return "Trying again."
        case "undo_memory":
            channel_id, memory_id = value.split()
            await database.write(erase_memories, channel_id, int(memory_id))
            context.supervisor.spawn_task(_show_undone_memory(context, body))
    return ""


def _apply_submission(
    transaction: Transaction, callback_id: str, request_id: str, user_id: str, input_values: dict[str, str]
) -> None:
    request = get_decidable_request(transaction, request_id, user_id)
    if callback_id == "edit":
        edited_args = modals.parse_edited_arguments(request, input_values)
        apply_decision(transaction, request_id, user_id, "edit", args=edited_args)
    elif request.is_form:
        texts = {
            name: input_values[block_id] for block_id, name in modals.get_argument_names(request).items()
        }
        apply_decision(transaction, request_id, user_id, "answer", args=texts)
    else:
        decision: Decision = "answer" if callback_id == "answer" else "reject"
        apply_decision(transaction, request_id, user_id, decision, input_values[modals.REPLY_BLOCK_ID])


def _find_invalid_block_id(error: UserFacingError, argument_names: dict[str, str]) -> str:
    invalid_name = error.argument_name if isinstance(error, InvalidArgumentError) else None
    return next((block_id for block_id, name in argument_names.items() if name == invalid_name), "")


async def _show_undone_memory(context: ListenerContext, body: Json) -> None:
    payload = render_undone_memory(body["message"]["blocks"], body["user"]["id"])
    await context.update_message(body["container"], payload)


async def _send_ephemeral_message(context: ListenerContext, container: Json, user_id: str, text: str) -> None:
    await context.installation.client.try_call(
        "chat.postEphemeral",
        channel=container["channel_id"],
        user=user_id,
        thread_ts=container.get("thread_ts"),
        text=text,
    )
