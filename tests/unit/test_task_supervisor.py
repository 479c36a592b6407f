import asyncio

from agents.core.task_supervisor import TaskSupervisor


async def test_calls_during_the_delay_share_a_run_and_a_call_during_the_run_gets_another():
    steps = []
    supervisor = TaskSupervisor()

    def schedule_operation():
        supervisor.run_coalesced("key", run_operation, delay=run_delay)

    async def run_delay():
        steps.append("delay")
        schedule_operation()
        await asyncio.sleep(0)

    async def run_operation():
        steps.append("operation")
        if steps.count("operation") == 1:
            schedule_operation()

    async with supervisor:
        schedule_operation()
        await supervisor.wait_for_tasks(5)

    assert steps == ["delay", "operation", "delay", "operation"]
