import pytest

from tests.chaos.run import INVOICE_FAULTS, SETUPS, run_chaos


@pytest.mark.timeout(400)
@pytest.mark.parametrize("setup", SETUPS)
async def test_a_short_chaos_run_loses_doubles_misroutes_and_strands_nothing(setup, tmp_path):
    report = await run_chaos(setup, tmp_path, seed=1, task_count=30, fault_count=3, lease_seconds=3)

    assert report.violations == []
    assert report.work_counts["gated calls run"] > 0
    assert report.work_counts["reminders"] > 0
    assert all(report.fault_counts[f"{fault} during a call"] for fault in INVOICE_FAULTS)
    assert report.work_counts["ungated calls reported as unknown"] >= 2  # the kill and the redeploy
