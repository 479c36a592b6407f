"""One schedule's firing, and one webhook."""

import asyncio
import hmac
import json
import math
import random
import time
from collections import defaultdict
from time import perf_counter

import aiohttp

from agents.core.trigger_entities import Schedule
from agents.db.transaction import convert_to_row
from agents.db.trigger_schema import schedules
from benchmarks.environment import BenchmarkEnvironment
from benchmarks.fake_model import generate_text
from benchmarks.sidethread_system import SidethreadSystem
from bot.delays import DEFAULT_DELAYS

WEBHOOK_SECRET = "benchmark-webhook-0123456789"
_INSTRUCTION_LENGTHS = (200, 2_000)
_BODY_BYTES_BY_WEBHOOK = {"small": 2_000, "large": 1_000_000}
_LEAD_SECONDS = 0.5


async def measure_schedule_firings(
    system: SidethreadSystem, user_id: str, round_count: int
) -> dict[str, list[float]]:
    return {
        f"Schedule of {length:,} characters: due to post": [
            await _measure_firing(system, user_id, length) for _ in range(round_count)
        ]
        for length in _INSTRUCTION_LENGTHS
    }


async def measure_webhooks(system: SidethreadSystem, round_count: int) -> dict[str, list[float]]:
    environment = system.environment
    samples = defaultdict(list)
    async with aiohttp.ClientSession(system.settings["PUBLIC_URL"], raise_for_status=True) as session:
        for name, size_bytes in _BODY_BYTES_BY_WEBHOOK.items():
            for _ in range(round_count):
                number = next(environment.model.numbers)
                body = _generate_push_event(number, size_bytes)
                signature = hmac.new(WEBHOOK_SECRET.encode(), body, "sha256").hexdigest()
                headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": str(number)}
                await asyncio.sleep(DEFAULT_DELAYS.between_firings)
                sent_at = perf_counter()
                async with session.post(f"/webhooks/{name}", data=body, headers=headers):
                    samples[f"Webhook of {size_bytes:,} bytes: to ack"].append(perf_counter() - sent_at)
                posted_at = await _wait_for_answer(environment, number)
                samples[f"Webhook of {size_bytes:,} bytes: to post"].append(posted_at - sent_at)
    return samples


async def _measure_firing(system: SidethreadSystem, user_id: str, instruction_length: int) -> float:
    """The row is stored as paused, because Resume sets its timer at once."""
    environment = system.environment
    number, due_at = next(environment.model.numbers), math.ceil(time.time() + _LEAD_SECONDS)
    schedule = Schedule(
        id=f"s{number}",
        channel_id=environment.channel_id,
        conversation_id="deleted",
        owner_id=user_id,
        task=f"reply {number} {generate_text(instruction_length)}"[:instruction_length],
        cron="",
        timezone="UTC",
        next_run_at=due_at,
        created_at=0,
        is_paused=True,
    )
    with system.create_engine().begin() as connection:
        connection.execute(schedules.insert(), convert_to_row(schedule))
    slack = environment.slack
    listing = await slack.run_slash_command(user_id, environment.channel_id, "/tasks", "schedules")
    await slack.click_button(user_id, listing, "Resume")
    clock_offset = time.time() - perf_counter()
    return await _wait_for_answer(environment, number) + clock_offset - due_at


async def _wait_for_answer(environment: BenchmarkEnvironment, number: int) -> float:
    channel = environment.slack.channels[environment.channel_id]
    return await environment.wait_until(
        lambda: any(f"Replied {number}." in post.content for post in channel.top_level_messages[-3:])
    )


def _generate_push_event(number: int, size_bytes: int) -> bytes:
    generator = random.Random(number)
    commits = []
    for index in range(size_bytes // 250):  # the length of one commit's JSON
        digest = generator.randbytes(20).hex()
        url = f"https://github.com/example/shop/commit/{digest}"
        commits.append({"id": digest, "url": url, "message": generate_text(60), "key": f"src/{index:09}.py"})
    return json.dumps({"title": f"reply {number}", "commits": commits}).encode()
