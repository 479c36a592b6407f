"""A response of many chunks, through each provider's client."""

from tests.support.fake_provider import Call, Thinking
from tests.support.provider_scripts import reply_in_order


async def test_long_tool_calls_arrive_whole(harness, start_bot):
    saved_texts = []

    async def save_text(text: str) -> str:
        """Save a text."""
        saved_texts.append(text)
        return "Saved."

    texts = [name + "".join(f" {number}" for number in range(2500)) for name in "ab"]
    calls = [Call("save_text", {"text": text}) for text in texts]
    provider = await start_bot(reply_in_order([Thinking(texts[0]), *calls], "Done."), tools=[save_text])
    await (await harness.start_conversation("Save both")).wait_for_reply("Done.")

    assert sorted(saved_texts) == texts
    assert provider.refusals == []
