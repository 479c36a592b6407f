"""Restarts the processes as a platform would, and injects faults into them and their services."""

import asyncio
import itertools
import signal
from collections import Counter
from contextlib import suppress

from tests.chaos.simulated_user import wait_until

LOST_RESPONSE_COUNT = 5


class SupervisedProcess:
    """One process, restarted whenever it exits."""

    def __init__(self, process):
        self.process = process
        self.is_ready = False
        self.start_count = 0

    async def restart_forever(self):
        try:
            while True:
                await self.process.spawn()
                exit_task = asyncio.create_task(self.process.wait_for_exit())
                try:
                    await self.process.wait_for_output("is ready", timeout=None)
                    self.is_ready = True
                    self.start_count += 1
                except AssertionError:  # a process refuses to start while a service is down
                    await asyncio.sleep(0.5)
                await asyncio.shield(exit_task)
                self.is_ready = False
        finally:
            await self.process.kill()

    def send_signal(self, number):
        self.is_ready = False
        with suppress(ProcessLookupError):  # a tool may have just killed it
            self.process.send_signal(number)

    async def freeze_for(self, seconds):
        self.send_signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        self.send_signal(signal.SIGCONT)
        self.is_ready = True


class FaultInjector:
    """Every duration is a multiple of `lease_seconds`, so a shorter lease gives a quicker run."""

    def __init__(self, random, lease_seconds, processes, slack, model, postgres=None, redis=None, proxies=()):
        self.random, self.lease_seconds, self.processes = random, lease_seconds, processes
        self.slack, self.model, self.postgres, self.redis = slack, model, postgres, redis
        self.proxies = proxies
        self.counts = Counter()
        outages = [self.stop_slack, self.rate_limit_slack, self.lose_responses, self.fail_provider]
        outages += [self.send_sigterm]
        if redis:
            outages += [self.flush_redis, self.restart_redis, self.restart_postgres, self.hang_connections]
        self.outages = random.sample(outages, len(outages))
        self._fault_kinds = itertools.cycle(["kill", "freeze", "kill"])

    def draw_duration(self, min_leases, max_leases):
        return self.random.uniform(min_leases, max_leases) * self.lease_seconds

    async def choose_process(self):
        ready = await wait_until(lambda: [process for process in self.processes if process.is_ready])
        return self.random.choice(ready)

    async def inject_fault(self):
        target, kind = await self.choose_process(), next(self._fault_kinds)
        self.counts[kind] += 1
        if kind == "kill":
            target.send_signal(signal.SIGKILL)
        else:  # among several processes, for long enough that its leases expire
            await target.freeze_for(self.draw_duration(1, 2) if self.redis else self.draw_duration(0.125, 1))

    async def inject_outages(self, finished):
        """One after another until `finished` is set, and each kind at least once."""
        # Lost responses come first too: later on, no post may be due before another outage clears them.
        await self.lose_responses()
        await wait_until(lambda: self.count_posts() >= LOST_RESPONSE_COUNT)
        for count, outage in enumerate(itertools.cycle(self.outages)):
            if finished.is_set() and count >= len(self.outages):
                return
            self.counts[outage.__name__.replace("_", " ")] += 1
            await outage()
            if not finished.is_set():
                await asyncio.sleep(self.draw_duration(0, 0.75))

    def count_posts(self):
        return sum(call.method == "chat.postMessage" for call in self.slack.calls)

    async def send_sigterm(self):
        # Not at once, or a process that takes a whole cycle of outages to start would never do any work.
        await self.choose_process()
        await asyncio.sleep(self.draw_duration(0.025, 0.5))
        (await self.choose_process()).send_signal(signal.SIGTERM)

    async def stop_slack(self):
        self.slack.is_down = True
        await self.slack.drop_sockets()
        await self._wait_out_outage()
        self.slack.is_down = False

    async def rate_limit_slack(self):
        for method in ("chat.postMessage", "chat.update", "conversations.replies", "conversations.history"):
            self.slack.inject_failure(method, "ratelimited", times=None)
        await self._wait_out_outage()
        self.slack.clear_failures()

    async def lose_responses(self):
        for method in ("chat.postMessage", "chat.update"):
            for error in ("disconnect", "internal_error"):
                self.slack.inject_failure(method, error, times=LOST_RESPONSE_COUNT, stored=True)
                self.slack.inject_failure(method, error, times=2)

    async def fail_provider(self):
        self.model.failure_status = self.random.choice([429, 500, 503])
        await self._wait_out_outage()
        self.model.failure_status = None

    async def flush_redis(self):
        await asyncio.to_thread(self.redis.command, "FLUSHALL")

    async def restart_redis(self):
        await self._restart_server(self.redis)

    async def restart_postgres(self):
        await self._restart_server(self.postgres)

    async def hang_connections(self):
        """The open connections to Postgres and Redis hang for ever, and new ones hang for a while."""
        for proxy in self.proxies:
            proxy.hangs_new_connections = True
            proxy.hang_connections()
        await self._wait_out_outage()
        for proxy in self.proxies:
            proxy.hangs_new_connections = False

    async def _restart_server(self, server):
        await asyncio.to_thread(server.stop)
        await self._wait_out_outage()
        await asyncio.to_thread(server.start)

    async def _wait_out_outage(self):
        await asyncio.sleep(self.draw_duration(0.125, 0.625))
