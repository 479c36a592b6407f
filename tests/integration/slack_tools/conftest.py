import pytest

SEARCH_ANSWER = "They chose the second option [1]."


@pytest.fixture
def start_bot(harness, fake_model):
    """Like the scenarios' fixture, with a model that also answers the call that reads search results."""

    async def respond(prompt):
        return await fake_model(prompt) if prompt.tools else SEARCH_ANSWER

    async def start_with_overrides(*, settings=None, **overrides):
        await harness.start(respond, settings=settings, **fake_model.definition | overrides)

    return start_with_overrides
