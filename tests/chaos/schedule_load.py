"""Reminders that fall due during the faults, and a schedule declared for every minute."""

import random
import re
import time
from collections import Counter
from datetime import UTC, datetime

from tests.chaos.simulated_user import wait_until
from tests.support.fake_provider import Call

_TICK = re.compile(r'<message [^>]*time="\w+ [\d-]+ (\d\d:\d\d)[^>]*>\ntick\n')
_POSTED_TICK = re.compile(r"tick at (\d\d:\d\d)(?:\s+This is late\. It was due on [^,]+, (\d\d:\d\d))?")
_MINUTES_PER_DAY = 1440
_REMINDER = re.compile(r"\b(remind|ring) (s\d+)(?: in ([\d.]+))?")


class ScheduleLoad:
    def __init__(self, workspace, seed, max_delay_seconds):
        self.workspace, self.slack = workspace, workspace.slack
        self.channel = self.slack.add_channel("schedules")
        self.reminders = {}  # by name: its thread, and the time before which it must not fire
        self.started_at = self.ended_at = 0.0  # each minute between these must have its tick
        self._random = random.Random(f"{seed} schedules")
        self._max_delay_seconds = max_delay_seconds

    @property
    def settings(self):
        return {"tick_channel": self.channel, "tick_owner": self.workspace.ann}

    async def request_reminder(self):
        await wait_until(lambda: not self.slack.is_down)
        name, seconds = f"s{len(self.reminders)}", self._random.uniform(0.5, self._max_delay_seconds)
        self.reminders[name] = None
        due_at, user = time.time() + seconds, self.slack.add_user(name)
        text = f"remind {name} in {seconds / 60}"
        thread_client = await self.workspace.start_conversation(text, user, self.channel, wait=False)
        self.reminders[name] = thread_client, due_at

    def respond(self, request):
        """Return None for a request of another conversation."""
        history = "\n".join(turn.text for turn in request.messages if turn.role == "user")
        if tick := _TICK.search(history):
            return f"tick at {tick[1]}"
        if not (commands := _REMINDER.findall(history)):
            return None
        _, name, minutes = commands[0]
        if len(commands) > 1:
            return f"rang {name} x{len(commands) - 1}"
        if any(turn.calls for turn in request.messages):
            return "scheduled"
        return Call("create_schedule", {"task": f"ring {name}", "in_minutes": float(minutes)})

    def list_ticks(self):
        """Return the due time and the start time of each run. They differ only if it says that it is late."""
        texts = [message.content for message in self.slack.list_messages(self.channel)]
        return [(due or start, start) for start, due in _POSTED_TICK.findall("\n".join(texts))]

    def find_violations(self):
        for name, (thread_client, due_at) in self.reminders.items():
            posts = [post for post in thread_client.posts if "rang" in post.content]
            if not posts:
                yield "lost", f"reminder {name} never fired: {thread_client.texts}"
            elif len(posts) > 1 or f"rang {name} x1" not in posts[0].content:
                yield "doubled", f"reminder {name} fired more than once: {thread_client.texts}"
            elif float(posts[0].ts) < due_at:
                yield "misrouted", f"reminder {name} fired early"
        ticks = self.list_ticks()
        tick_counts = Counter(due for due, _ in ticks)
        yield from (("doubled", f"{count} ticks for {at}") for at, count in tick_counts.items() if count > 1)
        for minute in range(int(self.started_at // 60) + 1, int(self.ended_at // 60) + 1):
            at = f"{datetime.fromtimestamp(minute * 60, UTC):%H:%M}"
            # Runs never overlap, so one late run stands for each minute since it was due.
            if not any(_count_minutes(due, at) <= _count_minutes(due, start) for due, start in ticks):
                yield "lost", f"no tick at {at}"


def _count_minutes(start_time, end_time):
    """Both are HH:MM, and `end_time` may be on the next day."""
    start, end = (int(text[:2]) * 60 + int(text[3:]) for text in (start_time, end_time))
    return (end - start) % _MINUTES_PER_DAY
