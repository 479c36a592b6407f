"""A project whose coder has repositories, and runs commands unasked."""

import json
import os

from agents import coder, define_deep_agent

agent = define_deep_agent(
    subagents=[{**coder, "interrupt_on": {"execute": False}}],
    repositories=json.loads(os.environ["BENCHMARK_REPOSITORIES"]),
)
