"""Withdraws a form whose tool call has ended, since no answer could reach the server."""

from collections.abc import Collection

from agents.core.entities import Thread
from agents.db.input_requests import list_open_requests
from agents.db.transaction import Transaction
from agents.services.input_requests import close_request
from agents.services.state_machine import set_status


def withdraw_forms(transaction: Transaction, thread: Thread, keys: Collection[str] | None = None) -> None:
    """Withdraw the open forms whose idempotency key is in `keys`, or by default all of them."""
    requests = list_open_requests(transaction, thread)
    forms = [
        request
        for request in requests
        if request.is_form and (keys is None or request.idempotency_key in keys)
    ]
    for form in forms:
        close_request(transaction, form, "withdrawn")
    if forms and len(forms) == len(requests):
        set_status(transaction, thread, "running")
