"""One SQL connection for each thread, and the timeout that replaces a hung Postgres connection.

TCP timeouts miss a hang behind a live proxy, which acknowledges every packet, and psycopg has no read
timeout. Shutting down the socket makes the blocked call fail as on any lost connection.
"""

import math
import os
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg
from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import DBAPIError


class TransactionTimeoutError(Exception):
    """Postgres did not finish a transaction in time, so its connection was closed."""


def get_transaction_timeout(lease_seconds: float) -> float:
    """Long enough for a loaded server, and short enough to replace every connection within 30 s."""
    return min(max(lease_seconds, 4), 10)


def duplicate_socket(file_descriptor: int) -> socket.socket:
    """The duplicate stays valid after libpq closes `file_descriptor`, whose number may then be reused."""
    return socket.socket(fileno=os.dup(file_descriptor))


def abort_socket(connection_socket: socket.socket) -> None:
    with suppress(OSError):  # it is already disconnected
        connection_socket.shutdown(socket.SHUT_RDWR)


@dataclass(slots=True)
class _Slot:
    connection: Connection | None = None
    postgres_socket: socket.socket | None = None
    deadline: float = math.inf
    has_timed_out: bool = False
    is_suspect: bool = False  # it was open when another connection timed out

    def replace_socket(self, postgres_socket: socket.socket | None) -> None:
        previous_socket, self.postgres_socket = self.postgres_socket, postgres_socket
        if previous_socket:
            previous_socket.close()


class ConnectionPool:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._slots = defaultdict[int, _Slot](_Slot)  # by thread id
        if engine.dialect.name == "postgresql":
            # First, because the other listeners send queries, which can hang too.
            event.listen(engine, "connect", self._register_socket, insert=True)

    @contextmanager
    def acquire_connection(self, timeout: float) -> Iterator[Connection]:
        """Yield this thread's connection. On Postgres, `abort_hung_connections` enforces `timeout`."""
        slot = self._slots[threading.get_ident()]
        if slot.is_suspect and slot.connection:
            slot.connection.invalidate()  # its next use reconnects
            slot.replace_socket(None)
        slot.is_suspect = slot.has_timed_out = False
        slot.deadline = time.monotonic() + timeout
        try:
            slot.connection = slot.connection or self._engine.connect()
            yield slot.connection
        except DBAPIError as error:
            if slot.has_timed_out:
                raise TransactionTimeoutError(f"Postgres did not answer within {timeout:g} s") from error
            raise
        finally:
            slot.deadline = math.inf

    def abort_hung_connections(self) -> None:
        """Also replace the others at their next use, or each would cost a timeout of its own."""
        slots = list(self._slots.values())
        for slot in slots:
            if slot.deadline < time.monotonic() and (postgres_socket := slot.postgres_socket):
                slot.has_timed_out, slot.postgres_socket = True, None
                for other_slot in slots:
                    other_slot.is_suspect = True
                with postgres_socket:
                    abort_socket(postgres_socket)

    def close(self) -> None:
        for slot in self._slots.values():
            if slot.connection:
                slot.connection.close()
            slot.replace_socket(None)
        self._slots.clear()  # the engine can outlive this pool

    def _register_socket(self, connection: psycopg.Connection, _: object) -> None:
        if slot := self._slots.get(threading.get_ident()):
            slot.replace_socket(duplicate_socket(connection.fileno()))
