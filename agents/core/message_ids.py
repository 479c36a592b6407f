"""The inbox ids of what happens to a person's message after it is sent. Checkpoints store them."""

DELETED_MESSAGE_TEXT = "[This message was deleted.]"

_EDIT = "/edit/"
_DELETION = "/deleted"


def build_edit_id(message_id: str, version: float) -> str:
    return f"{message_id}{_EDIT}{version:.6f}"


def build_mention_id(message_id: str) -> str:
    """For a message that only an edit has addressed to the agent."""
    return f"{message_id}/mention"


def build_deletion_id(message_id: str) -> str:
    return message_id + _DELETION


def is_edit_id(inbox_id: str) -> bool:
    return _EDIT in inbox_id


def is_deletion_id(inbox_id: str) -> bool:
    return inbox_id.endswith(_DELETION)


def get_source_id(inbox_id: str) -> str:
    """Return the id of the message that `inbox_id` derives from, or `inbox_id` itself."""
    return inbox_id.partition("/")[0]
