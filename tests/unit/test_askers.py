"""Which instructions end a person's consent to the use of their account."""

import pytest

from agents.core.entities import Thread
from agents.services.askers import record_askers
from agents.services.sign_ins import build_consent_spec


@pytest.mark.parametrize(
    ("author_ids", "is_consent_kept"),
    [(["ann"], True), (["ann", "ann"], True), (["bob"], False), (["bob", "ann"], False)],
)
def test_a_consent_holds_until_a_step_reads_another_persons_instruction(author_ids, is_consent_kept):
    thread = Thread(
        id="task",
        conversation_id="conversation",
        channel_id="C1",
        requester_id="ann",
        created_at=0,
        updated_at=0,
        resume_state="resumable",
        asker_ids=["bob", "ann"],
    )
    consent = build_consent_spec(thread, "tracker", "ann")

    record_askers(thread, author_ids)

    assert (build_consent_spec(thread, "tracker", "ann") == consent) == is_consent_kept
