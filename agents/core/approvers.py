"""The ids that a gate's `approvers` option accepts."""

import re
from collections.abc import Iterable

_APPROVER_ID = re.compile(r"[UWS][A-Z0-9]+")


def parse_approver_ids(value: object) -> list[str]:
    """Return the member and user group ids in `value`, sorted. Raise `ValueError` for anything else."""
    items = re.findall(r"[^\s,]+", value) if isinstance(value, str) else value
    if not isinstance(items, Iterable):
        raise ValueError(f"'approvers' must be a list of ids, not {value!r}.")
    approver_ids = sorted({str(item).strip() for item in items})
    for approver_id in approver_ids:
        if not _APPROVER_ID.fullmatch(approver_id):
            raise ValueError(
                f"approver {approver_id!r} is neither a member id, such as 'U012AB3CD', "
                "nor a user group id, such as 'S012AB3CD'."
            )
    if not approver_ids:
        raise ValueError("'approvers' names nobody.")
    return approver_ids


def is_group_id(approver_id: str) -> bool:
    return approver_id.startswith("S")
