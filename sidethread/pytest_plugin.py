"""The `start_agent` fixture. pytest loads this module in every environment that has Sidethread."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import pytest

if TYPE_CHECKING:
    from agents.testing.deployment import Model
    from agents.testing.harness import Harness


@pytest.fixture
def start_agent(pytestconfig: pytest.Config) -> Iterator[Callable[..., Harness]]:
    """Return a function that starts an `agents.testing.Harness`, with the settings in the project's .env."""
    # Slow to import, and other test suites in this environment need neither.
    from agents.testing.harness import Harness
    from sidethread.settings import Settings

    def start_harness(
        model: Model | None = None,
        *,
        project_directory: Path | str = pytestconfig.rootpath,
        settings: dict[str, Any] | None = None,
        **options: Any,
    ) -> Harness:
        policy = replace(Settings.load_for_playground(Path(project_directory)).policy, **settings or {})
        return stack.enter_context(Harness(project_directory, model, policy=policy, **options))

    with patch.dict(os.environ), ExitStack() as stack:
        yield start_harness
