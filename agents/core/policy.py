"""The operator's limits, with their defaults. docs/settings.md describes each one."""

from dataclasses import dataclass, field
from typing import NamedTuple

from agents.core.entities import WorkerPool


class ModelPrice(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float


@dataclass(frozen=True, slots=True, kw_only=True)
class RuntimePolicy:
    model: str | None = None
    fallback_model: str | None = None
    model_price: ModelPrice | None = None
    context_window_tokens: int | None = None
    model_idle_timeout_seconds: float = 300
    approvers: frozenset[str] = frozenset()
    request_expiry_seconds: float = 24 * 3600
    max_model_calls: int = 200
    max_tokens: int = 20_000_000
    max_run_seconds: float = 4 * 3600
    max_step_seconds: float = 2 * 3600
    max_tasks_per_conversation: int = 25
    max_wakes: int = 25
    max_task_dollars: float | None = None
    max_daily_dollars: float | None = None
    max_schedule_dollars: float = 5
    worker_conversations: int = 200
    worker_tasks: int = 10_000
    model_retries: int = 12
    retention_days: float | None = None
    sweep_seconds: float = 2
    lease_seconds: float = 8
    shutdown_seconds: float = 20
    public_url: str | None = None
    encryption_key: tuple[str, ...] = field(default=(), repr=False)  # the first encrypts
    is_playground: bool = False  # whoever types is the operator

    def get_pool_capacity(self, pool: WorkerPool) -> int:
        return self.worker_tasks if pool == "tasks" else self.worker_conversations
