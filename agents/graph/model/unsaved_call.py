"""A model call whose input reaches no checkpoint, step or trace."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langsmith import tracing_context

from agents.core.steps import OMITS_TEXT_KEY
from agents.graph.model.retry import ModelRetrier
from agents.graph.model.stream_observer import observe_stream
from agents.runtime.responses import finalize_response, get_stop_reason
from agents.runtime.run import Run


async def call_model_unsaved(
    model: BaseChatModel, retrier: ModelRetrier, run: Run, system_prompt: str, text: str
) -> str:
    """Return the answer. The call counts against the budgets of `run`."""

    async def attempt_call(selected_model: BaseChatModel) -> AIMessage:
        messages = [SystemMessage(system_prompt), HumanMessage(text)]
        with tracing_context(enabled=False, parent=False), observe_stream(None):
            # These callbacks replace the inherited ones, which can include a tracer.
            return await selected_model.ainvoke(
                messages, {"callbacks": [run.usage_tracker], "metadata": {OMITS_TEXT_KEY: True}}
            )

    response = await retrier.call_model(model, attempt_call, run)
    return str(finalize_response(response, get_stop_reason(response)).text)
