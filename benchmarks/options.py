"""The command-line options."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.cost.usage import MODELS

SETUP_LABELS = {"sqlite": "SQLite", "postgres": "Postgres"}
SETUPS = tuple(SETUP_LABELS)
SYSTEMS = ("sidethread", "langgraph", "aegra", "langhost")


@dataclass(frozen=True, kw_only=True)
class Options:
    quick: bool = False
    systems: Sequence[str] = SYSTEMS
    setups: Sequence[str] = SETUPS
    models: Sequence[str] = tuple(MODELS)
    baseline: str = ""  # the path of another version's `sidethread` executable
    rounds: int | None = None
    minutes: float | None = None
    prefix: Sequence[str] = ()

    def select_size[T](self, full: T, quick: T) -> T:
        return quick if self.quick else full
