"""Exponential backoff with jitter, for every operation that is retried."""

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential_jitter


class FailedAttempt(NamedTuple):
    error: Exception
    number: int  # from 1
    elapsed_seconds: float  # since the first attempt began
    next_delay_seconds: float


async def call_with_retry[T](
    operation: Callable[[], Awaitable[T]],
    *,
    is_retryable: Callable[[Exception], bool],
    initial_delay: float,
    max_delay: float,
    get_min_delay: Callable[[Exception], float] = lambda error: 0,
    should_stop: Callable[[FailedAttempt], bool] = lambda attempt: False,
    on_retry: Callable[[FailedAttempt], Awaitable[None] | None] = lambda attempt: None,
) -> T:
    """Repeat `operation` until it succeeds, or raise its last error. Delays are in seconds.

    `get_min_delay` can exceed `max_delay`, as a Retry-After header may.
    """
    started_at = time.monotonic()
    # Tenacity starts only after a failure: its set-up took 8% of a task's CPU time.
    try:
        return await operation()
    except Exception as error:
        if not is_retryable(error):
            raise
        unreported_errors = [error]

    async def run_attempt() -> T:
        if unreported_errors:
            raise unreported_errors.pop()
        return await operation()

    def describe_attempt(state: RetryCallState) -> FailedAttempt:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, Exception)
        return FailedAttempt(error, state.attempt_number, time.monotonic() - started_at, state.upcoming_sleep)

    async def notify_retry(state: RetryCallState) -> None:
        if (pending := on_retry(describe_attempt(state))) is not None:
            await pending

    backoff = wait_exponential_jitter(initial_delay, max=max_delay, jitter=initial_delay / 2)
    retrying = AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, Exception) and is_retryable(error)),
        wait=lambda state: max(backoff(state), get_min_delay(describe_attempt(state).error)),
        stop=lambda state: should_stop(describe_attempt(state)),
        before_sleep=notify_retry,
        reraise=True,
    )
    return await retrying(run_attempt)
