"""Content that the provider rejects is excluded, users are notified, and the next message is answered."""

import itertools
import re

import pytest
from langchain.agents.middleware import ModelRetryMiddleware, wrap_model_call

from tests.support.fake_provider import Call, Failure, Reply, assert_append_only
from tests.support.provider_scripts import (
    build_png,
    get_history_text,
    get_new_text,
    has_tool_results,
    is_summary_request,
    limit_to_apis,
    reply_in_order,
)


def count_media(request):
    return sum(turn.media_count for turn in request.messages)


def answer_arithmetic(request):
    if is_summary_request(request):
        return "They pasted logs."
    return "It is 4." if "2+2" in get_new_text(request) else "Fine."


def refuse_word(word, failure, respond=answer_arithmetic):
    return lambda request: failure if word in get_history_text(request) else respond(request)


def read_attachments(request):
    paths = [] if has_tool_results(request) else re.findall(r"\[Attached: (.+?)\]", get_new_text(request))
    return [Call("read_file", {"file_path": path}) for path in paths] or f"I see {count_media(request)}."


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "<!channel> Inhalt gesperrt.", code="content_filter"),
        Failure(403, "<!channel> Inhalt gesperrt."),
    ],
)
async def test_rejected_message_is_excluded_and_the_others_are_kept(harness, start_bot, failure):
    provider = await start_bot(refuse_word("POISON", failure))
    conversation = await harness.start_conversation("my order is ZX-4471")
    await conversation.wait_for_reply("Fine.")
    await conversation.send_message("POISON")
    warning = await conversation.wait_for_reply("I left out a message from Ann")
    assert "Inhalt gesperrt." in warning.content
    assert warning.mentions == []
    await conversation.wait_for_reply("Fine.", 2)
    request_count = len(provider.requests)
    await conversation.send_message("What is 2+2?")
    await conversation.wait_for_reply("It is 4.")
    assert "ZX-4471" in get_history_text(provider.requests[-1])
    assert len(provider.requests) == request_count + 1


@limit_to_apis("chat")
async def test_earlier_tool_result_that_is_rejected_later_is_excluded(harness, start_bot):
    async def get_page() -> str:
        """Get a page."""
        return "POISON"

    provider = await start_bot(reply_in_order(Call("get_page"), "Fine."), tools=[get_page])
    conversation = await harness.start_conversation("my order is ZX-4471")
    for count in range(1, 5):
        await conversation.wait_for_reply("Fine.", count)
        await conversation.send_message(f"turn {count}")
    await conversation.wait_for_reply("Fine.", 5)
    provider.respond = refuse_word("POISON", Failure(400, "No."))
    await conversation.send_message("What is 2+2?")
    await conversation.wait_for_reply("It is 4.")
    assert conversation.count_replies("I left out a result of get_page,") == 1
    assert "ZX-4471" in get_history_text(provider.requests[-1])


@limit_to_apis("anthropic")
@pytest.mark.parametrize("calls", [[], [Call("ls", {"path": "/"})]])
async def test_message_that_triggers_a_classifier_refusal_is_excluded(harness, start_bot, calls):
    remaining, respond = iter(calls), refuse_word("POISON", Reply("", "refusal"))
    await start_bot(lambda request: next(remaining, None) or respond(request))
    conversation = await harness.start_conversation("POISON")
    await conversation.wait_for_reply("refused")
    await conversation.send_message("What is 2+2?")
    await conversation.wait_for_reply("It is 4.")
    assert "a message from Ann" in (await conversation.wait_for_reply("I left out")).content


@limit_to_apis("chat")
@pytest.mark.parametrize("fault", ["provider", "middleware"])
async def test_fault_outside_the_history_removes_nothing(harness, start_bot, fault):
    faults = set()

    @wrap_model_call
    async def validate(request, handler):
        if "middleware" in faults:
            raise ValueError("invalid tool schema")
        return await handler(request)

    def respond(request):
        return Failure(400, "invalid tool schema") if "provider" in faults else answer_arithmetic(request)

    provider = await start_bot(respond, middleware=[validate])
    conversation = await harness.start_conversation("my order is ZX-4471")
    await conversation.wait_for_reply("Fine.")
    faults.add(fault)
    await conversation.send_message("What is 2+2?")
    failure = await conversation.wait_for_reply("invalid tool schema")
    faults.clear()
    await harness.slack.click_button(harness.ann, failure, "Retry")
    await conversation.wait_for_reply("It is 4.")
    assert_append_only([provider.requests[0], provider.requests[-1]])
    assert conversation.count_replies("left out") == 0


async def test_empty_answer_does_not_break_later_requests(harness, start_bot):
    provider = await start_bot(reply_in_order("", "Fine."))
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("without an answer")
    await conversation.send_message("again")
    await conversation.wait_for_reply("Fine.")
    assert provider.refusals == []
    assert_append_only(provider.requests)


@pytest.mark.parametrize("knows_window", [False, True])
async def test_4096_token_window_is_enough(harness, start_bot, knows_window):
    settings = {"context_window_tokens": 4096} if knows_window else {}
    provider = await start_bot(answer_arithmetic, context_window=4096, settings=settings)
    conversation = await harness.start_conversation("hello")
    for count in range(1, 4):
        await conversation.wait_for_reply("Fine.", count)
        await conversation.send_message("log line " * 533)
    await conversation.wait_for_reply("Fine.", 4)
    await conversation.send_message("What is 2+2?")
    await conversation.wait_for_reply("It is 4.")
    assert "They pasted logs." in get_history_text(provider.requests[-1])
    assert conversation.count_replies("could not finish") == 0
    assert bool(provider.refusals) != knows_window


@limit_to_apis("chat")
async def test_unrecognized_overflow_error_is_summarized_in_chunks(harness, start_bot):
    provider = await start_bot(answer_arithmetic)
    conversation = await harness.start_conversation("hello")
    for count in range(1, 9):
        await conversation.wait_for_reply("Fine.", count)
        await conversation.send_message(f"marker-{count} " + "log line " * 600)
    await conversation.wait_for_reply("Fine.", 9)
    pieces = []

    def respond(request):
        if request.input_tokens > 6000:
            return Failure(422, "Eingabe abgelehnt.")
        pieces.extend([request.messages[-1].text] if is_summary_request(request) else [])
        return answer_arithmetic(request)

    provider.respond = respond
    await conversation.send_message("What is 2+2?")
    await conversation.wait_for_reply("It is 4.")
    read_text = "".join(pieces) + get_history_text(provider.requests[-1])
    assert len(pieces) > 1
    assert all(f"marker-{count}" in read_text for count in range(1, 9))
    assert conversation.count_replies("left out") == 0


@limit_to_apis("chat")
@pytest.mark.parametrize("settings", [{}, {"context_window_tokens": 16_000}])
async def test_long_thread_history_is_truncated_and_stays_searchable(harness, start_bot, settings):
    provider = await start_bot(answer_arithmetic, context_window=16_000, settings=settings)
    root = await harness.slack.post_message(harness.bob, harness.channel, "the root", deliver=False)
    for index in range(70):
        await harness.slack.post_message(
            harness.bob, harness.channel, f"reply-{index}. " + "x" * 990, root, deliver=False
        )
    conversation = await harness.start_conversation("What is 2+2?", thread=root)
    conversation.ts = root.ts
    await conversation.wait_for_reply("It is 4.")
    history = get_history_text(provider.requests[-1])
    assert "the root" in history
    assert "reply-69." in history
    assert "reply-30." not in history
    assert conversation.count_replies("only the start and the end of the thread so far") == 1

    search = Call("grep", {"pattern": "reply-30.", "path": "/conversation_history"})
    provider.respond = lambda request: (
        f"Found {get_new_text(request)}" if has_tool_results(request) else search
    )
    await conversation.send_message("find it", mention=True)
    await conversation.wait_for_reply("Found /conversation_history/")


@limit_to_apis("chat")
async def test_context_window_smaller_than_the_prompt_is_reported(harness, start_bot):
    await start_bot(answer_arithmetic, context_window=1000)
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("needs a larger context window")


async def test_model_sees_an_image_that_it_reads(harness, start_bot):
    provider = await start_bot(read_attachments)
    conversation = await harness.start_conversation(
        "look", files=[("a.png", build_png()), ("b.png", build_png())]
    )
    await conversation.wait_for_reply("I see 2.")
    await conversation.send_message("again")
    await conversation.wait_for_reply("I see 2.", 2)
    assert_append_only(provider.requests)
    assert provider.refusals == []


@limit_to_apis("anthropic")
async def test_old_media_is_excluded_from_an_oversized_request(harness, start_bot):
    await start_bot(read_attachments)
    conversation = await harness.start_conversation("hello")
    for count in range(1, 8):
        await conversation.wait_for_reply("I see", count)
        await conversation.send_message("look", files=[(f"photo{count}.png", build_png(3_600_000))])
    assert (await conversation.wait_for_reply("I see", 8)).content == "I see 3."
    warning = await conversation.wait_for_reply("I left out")
    assert "photo1.png" in warning.content
    assert "photo7.png" not in warning.content


@limit_to_apis("anthropic")
async def test_refused_image_is_excluded_and_an_earlier_one_is_kept(harness, start_bot):
    refusal = Failure(400, "Could not process image")
    await start_bot(lambda request: refusal if count_media(request) == 2 else read_attachments(request))
    conversation = await harness.start_conversation("look", files=[("good.png", build_png())])
    await conversation.wait_for_reply("I see 1.")
    await conversation.send_message("look", files=[("bad.png", build_png())])
    await conversation.wait_for_reply("I see 1.", 2)
    assert conversation.count_replies("I left out /workspace/bad.png,") == 1


@limit_to_apis("chat")
@pytest.mark.parametrize(
    "failure", [Failure(500, "image input is not supported"), Failure(500), Failure(404)]
)
async def test_server_that_cannot_read_images_still_answers(harness, start_bot, failure):
    await start_bot(
        lambda request: failure if count_media(request) else read_attachments(request),
        settings={"model_retries": 1},
    )
    conversation = await harness.start_conversation("look", files=[("a.png", build_png())])
    await conversation.wait_for_reply("I see 0.")
    assert conversation.count_replies("I left out /workspace/a.png,") == 1


@limit_to_apis("chat")
async def test_one_transient_400_removes_nothing(harness, start_bot):
    provider = await start_bot(read_attachments)
    conversation = await harness.start_conversation("look", files=[("a.png", build_png())])
    await conversation.wait_for_reply("I see 1.")
    failures = iter([Failure(400)])
    provider.respond = lambda request: next(failures, None) or read_attachments(request)
    await conversation.send_message("again")
    await conversation.wait_for_reply("I see 1.", 2)


@limit_to_apis("chat")
async def test_truncated_summary_is_reported(harness, start_bot):
    provider = await start_bot(
        lambda request: Reply("They", "length") if is_summary_request(request) else "Fine.",
        context_window=4096,
    )
    conversation = await harness.start_conversation("log line " * 533)
    await conversation.wait_for_reply("Fine.")
    await conversation.send_message("log line " * 533)
    await conversation.wait_for_reply("missing from my summary")
    assert "cut off" not in get_history_text(provider.requests[-1])


@limit_to_apis("chat")
async def test_roles_alternate_for_chat_templates_that_require_it(harness, start_bot):
    provider = await start_bot(answer_arithmetic, context_window=4096)
    conversation = await harness.start_conversation("log line " * 533)
    await conversation.wait_for_reply("Fine.")
    await conversation.send_message("an aside", user=harness.bob)
    await conversation.send_message("What is 2+2? " + "log line " * 533, mention=True)
    await conversation.wait_for_reply("It is 4.")
    assert "They pasted logs." in get_history_text(provider.requests[-1])
    for request in provider.requests:
        assert all(first.role != second.role for first, second in itertools.pairwise(request.messages))


@limit_to_apis("chat")
async def test_rejected_memory_is_excluded_from_other_threads(harness, start_bot):
    provider = await start_bot(reply_in_order(Call("remember", {"note": "POISON"}), "Fine."))
    other_conversation = await harness.start_conversation("hello")
    await other_conversation.wait_for_reply("Fine.")
    provider.respond = refuse_word("POISON", Failure(400, "No."))
    conversation = await harness.start_conversation("What is 2+2?")
    await conversation.wait_for_reply("It is 4.")
    await conversation.send_message("What is 2+2?")
    await conversation.wait_for_reply("It is 4.", 2)
    assert conversation.count_replies("I left out my notes") == 1


@limit_to_apis("chat")
async def test_middleware_that_catches_model_errors_does_not_prevent_recovery(harness, start_bot):
    catch_all = ModelRetryMiddleware(max_retries=0, retry_on=(Exception,))
    await start_bot(refuse_word("POISON", Failure(400, "No.")), middleware=[catch_all])
    conversation = await harness.start_conversation("POISON")
    await conversation.wait_for_reply("Fine.")
