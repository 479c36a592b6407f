"""A user who starts, updates, approves and cancels tasks, and repeats nothing that was acknowledged."""

import asyncio
import random
import time

from sidethread.fake_slack.event_transport import AckTimeoutError
from tests.chaos.recording_model import Job
from tests.support.harness import ThreadClient

JOBS_PER_CONVERSATION = 5
# A slower ack comes with a note that the click may not have gone through.
_ACK_TIMEOUT_SECONDS = 2.5


async def wait_until(condition):
    while not (found := condition()):  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    return found


def list_requests(thread_client, job):
    return [post for post in thread_client.posts if f"job: {job.name}\n" in post.content]


class Conversation:
    def __init__(self, workspace, name, channel, seed):
        self.workspace, self.slack, self.name, self.channel = workspace, workspace.slack, name, channel
        self.random = random.Random(f"{seed} {name}")
        self.jobs = [self._plan_job(f"{name}j{number}") for number in range(JOBS_PER_CONVERSATION)]
        self.sent = []
        self.thread_client = None

    def _plan_job(self, name):
        pick = self.random.choice
        kind = pick(["plain", "plain", "gated", "gated", "gated", "cancelled"])
        # In a task's own thread, other text would wait for an open request.
        routes = {"plain": [None, "thread", "thread", "orchestrator"], "gated": [None, None, "orchestrator"]}
        return Job(
            name=name,
            agent=pick(["interrupting", "interrupting", "queueing", "compiled"]),
            seconds=round(self.random.uniform(0, 1.5), 2),
            verdict=pick(["Approve", "Approve", "Approve", "Reject"]) if kind == "gated" else None,
            update_route=pick(routes.get(kind, [None])),
            cancel_route=pick(["button", "word", "orchestrator"]) if kind == "cancelled" else None,
        )

    def list_task_threads(self, job):
        cards = [
            card for card in self.workspace.list_task_cards(self.channel) if f"{job.name}m0" in card.content
        ]
        return [ThreadClient(self.slack, card, self.workspace.ann) for card in cards]

    async def simulate_user(self):
        """Run until cancelled, since a crash can raise a new request at any time."""
        await self._wait_for_slack()
        orders = " ".join(f"start {job.name}" for job in self.jobs)
        self.thread_client = await self.workspace.start_conversation(
            f"{self._create_message_name()} {orders}", channel=self.channel, wait=False
        )
        async with asyncio.TaskGroup() as group:
            for job in self.jobs:
                group.create_task(self._update_or_cancel(job))
                if job.verdict:
                    group.create_task(self._decide_requests(job))
            await self._wait_randomly()
            await self._send_message(self.thread_client, f"{self._create_message_name()} how is it going?")

    async def _update_or_cancel(self, job):
        job.sent += [] if job.cancel_route else [f"{job.name}m0"]
        task = (await wait_until(lambda: self.list_task_threads(job)))[0]
        await self._wait_randomly()
        if job.update_route:
            job.sent.append(message := f"{job.name}m1")
            if job.update_route == "thread":
                await self._send_message(task, message)
            else:
                await self._send_message(
                    self.thread_client, f"{self._create_message_name()} update {task.id} with {message}"
                )
        elif job.cancel_route == "button":
            await self._click_button(task.root, "Cancel")
        elif job.cancel_route == "word":
            await self._send_message(task, "stop")
        elif job.cancel_route:
            await self._send_message(self.thread_client, f"{self._create_message_name()} call off {task.id}")

    async def _decide_requests(self, job):
        task = (await wait_until(lambda: self.list_task_threads(job)))[0]
        thread = self.random.choice([task, self.thread_client])
        while True:
            request = await wait_until(
                lambda: next((r for r in list_requests(thread, job) if r.buttons), None)
            )
            await self._wait_randomly()
            if not request.buttons:
                continue
            again = "outcome is unknown" in request.content
            # A compiled graph cannot be told that a call was not run again, so there it would end the task.
            refuses = again and job.agent != "compiled" and self.random.random() < 0.5
            verdict = "Reject" if refuses else job.verdict
            job.decided.append((request, verdict))
            if thread is task and not again and self.random.random() < 0.5:
                await self._send_message(task, verdict)
            else:
                await self._click_button(request, verdict)
            await wait_until(lambda request=request: not request.buttons)

    def _create_message_name(self):
        self.sent.append(f"{self.name}m{len(self.sent)}")
        return self.sent[-1]

    async def _send_message(self, thread_client, text):
        await self._wait_for_slack()
        await thread_client.send_message(text, wait=False)  # Slack tries again until it has an ack

    async def _click_button(self, message, label):
        while await self._wait_for_slack() and label in message.buttons:
            started_at = time.monotonic()
            try:
                await self.slack.click_button(self.workspace.ann, message, label)
            except AckTimeoutError:
                await asyncio.sleep(0.5)
            else:
                if time.monotonic() - started_at < _ACK_TIMEOUT_SECONDS:
                    return

    async def _wait_randomly(self):
        await asyncio.sleep(self.random.uniform(0, 2))
        await self._wait_for_slack()

    async def _wait_for_slack(self):
        return await wait_until(lambda: not self.slack.is_down)
