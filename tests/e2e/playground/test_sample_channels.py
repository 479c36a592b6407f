"""The demo reads the sample channels through the real tools."""

from tests.e2e.playground.support import send_and_wait_for_reply, start_playground


async def test_demo_reads_a_sample_channel_only_where_the_access_rule_allows(tmp_path):
    async with start_playground(tmp_path) as playground:
        incidents = await send_and_wait_for_reply(playground.url, "What happened in #incidents?")
        hiring = await send_and_wait_for_reply(playground.url, "What is in #hiring?")
        slack = playground.slack
        [bob] = (user.id for user in slack.users.values() if user.name == "Bob")
        question = await slack.post_message(bob, slack.open_dm(bob), "What is in #hiring?")
        await slack.wait_until(
            lambda: any(
                "I cannot read" in reply.content for reply in slack.list_messages(question.channel, question)
            )
        )

    assert "The certificate is renewed" in incidents
    assert "moves to Tuesday" in incidents  # from a thread
    assert "Two candidates" in hiring
