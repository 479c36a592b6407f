"""The askers of a turn: the people whose instructions it follows, with the latest one last.

They decide whose OAuth grant a call may use. They pass from a message to its turn, from a turn to the tasks
that it briefs, and from a task to the turn that its result wakes.
"""

from collections.abc import Sequence

from agents.core.entities import Thread
from agents.core.trigger_entities import FiringSpec

NO_ASKER = "nobody"  # stands for an instruction that no one person gave, such as a webhook's


def get_firing_asker_id(firing: FiringSpec) -> str:
    """Other people's text starts a message trigger or a webhook, whoever owns it."""
    is_own_instruction = firing.kind in ("schedule", "reaction") and not firing.editor_id
    return firing.owner_id if is_own_instruction else NO_ASKER


def get_latest_asker_id(thread: Thread) -> str:
    return thread.asker_ids[-1] if thread.asker_ids else thread.requester_id


def get_form_recipient_id(thread: Thread) -> str:
    """A server's form is for the person as whom the call runs, who need not have started the task."""
    asker_id = get_latest_asker_id(thread)
    return thread.requester_id if asker_id == NO_ASKER else asker_id


def find_other_asker_id(thread: Thread, user_id: str) -> str:
    """Return an empty string if the turn follows only the instructions of `user_id`."""
    return next((asker_id for asker_id in thread.asker_ids if asker_id != user_id), "")


def list_asker_user_ids(thread: Thread) -> list[str]:
    """Return the people among the askers. For an edited schedule, `NO_ASKER` stands for its editor."""
    editor_id = thread.origin.editor_id if thread.origin else ""
    user_ids = [editor_id if asker_id == NO_ASKER else asker_id for asker_id in thread.asker_ids]
    return [user_id for user_id in user_ids if user_id not in ("", NO_ASKER)]


def record_askers(thread: Thread, asker_ids: Sequence[str]) -> None:
    """`asker_ids` are those of newly read messages. Call this before their step is marked as saved."""
    if not asker_ids:
        return
    is_new_turn = thread.resume_state == "idle"
    all_ids = [*([] if is_new_turn else thread.asker_ids), *asker_ids]
    # Anyone else's instruction ends the latest asker's consent, even if the list of askers stays the same.
    if is_new_turn or set(asker_ids) != set(thread.asker_ids[-1:]):
        thread.asker_ids = list(dict.fromkeys(reversed(all_ids)))[::-1]
        thread.askers_version += 1


def record_decider(thread: Thread, user_id: str) -> None:
    """An answer, a reason or an edit steers the turn too, but its calls remain the latest asker's."""
    if thread.asker_ids and user_id != thread.asker_ids[-1]:
        thread.asker_ids = list(dict.fromkeys([user_id, *thread.asker_ids]))
        thread.askers_version += 1
