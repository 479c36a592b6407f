"""Queries on the OAuth tables, which encrypt and decrypt. A record that no key decrypts counts as absent."""

import hashlib
import json
import logging
from dataclasses import asdict

from sqlalchemy import ColumnElement, or_, select

from agents.core.encryption import Cipher
from agents.core.errors import UserFacingError
from agents.core.oauth_entities import Connection, Grant, OAuthClient, SignIn
from agents.db.oauth_schema import oauth_clients, oauth_grants, oauth_sign_ins
from agents.db.transaction import Transaction

log = logging.getLogger(__name__)

_KEY_PURPOSE = "oauth"


def find_client(transaction: Transaction, server_name: str) -> OAuthClient | None:
    statement = select(oauth_clients.c.ciphertext).where(oauth_clients.c.server_name == server_name)
    return _decrypt_record(transaction, OAuthClient, transaction.fetch_scalar(statement))


def store_client(transaction: Transaction, client: OAuthClient) -> None:
    ciphertext = _encrypt_record(transaction, client)
    if not transaction.insert_row(oauth_clients, server_name=client.server_name, ciphertext=ciphertext):
        statement = oauth_clients.update().where(oauth_clients.c.server_name == client.server_name)
        transaction.execute(statement, ciphertext=ciphertext)


def delete_client(transaction: Transaction, server_name: str) -> None:
    transaction.execute(oauth_clients.delete().where(oauth_clients.c.server_name == server_name))


def find_grant(transaction: Transaction, server_name: str, user_id: str) -> Grant | None:
    """In a write transaction, also lock the grant."""
    transaction.acquire_lock(f"oauth grant {user_id} {server_name}")
    statement = select(oauth_grants.c.ciphertext).where(_has_key(server_name, user_id))
    return _decrypt_record(transaction, Grant, transaction.fetch_scalar(statement))


def list_connections(transaction: Transaction, user_id: str) -> list[Connection]:
    columns = oauth_grants.c
    statement = select(columns.server_name, columns.created_at).where(columns.user_id == user_id)
    return [Connection(*row) for row in transaction.fetch_all(statement.order_by(columns.server_name))]


def list_connected_user_ids(transaction: Transaction, server_name: str) -> list[str]:
    statement = select(oauth_grants.c.user_id).where(oauth_grants.c.server_name == server_name)
    return [row.user_id for row in transaction.fetch_all(statement)]


def replace_grant(transaction: Transaction, grant: Grant) -> None:
    delete_grant(transaction, grant.client.server_name, grant.user_id)
    transaction.insert_row(
        oauth_grants,
        user_id=grant.user_id,
        server_name=grant.client.server_name,
        ciphertext=_encrypt_record(transaction, grant),
        created_at=transaction.now,
        lease_id="",
        lease_expires_at=0,
    )


def delete_grant(transaction: Transaction, server_name: str, user_id: str) -> Grant | None:
    """Return the deleted grant."""
    grant = find_grant(transaction, server_name, user_id)
    transaction.execute(oauth_grants.delete().where(_has_key(server_name, user_id)))
    return grant


def acquire_refresh_lease(transaction: Transaction, grant: Grant, lease_id: str, seconds: float) -> bool:
    """Return False if another refresh is in flight, or if `grant` is no longer the stored one."""
    server_name, columns = grant.client.server_name, oauth_grants.c
    if find_grant(transaction, server_name, grant.user_id) != grant:
        return False
    is_available = or_(columns.lease_expires_at <= transaction.now, columns.lease_id == lease_id)
    statement = oauth_grants.update().where(_has_key(server_name, grant.user_id), is_available)
    return transaction.execute(statement, lease_id=lease_id, lease_expires_at=transaction.now + seconds) == 1


def release_refresh_lease(
    transaction: Transaction, old_grant: Grant, lease_id: str, new_grant: Grant | None
) -> None:
    """Store `new_grant` or, if it is None, delete the grant. Does nothing if the lease was lost."""
    server_name = old_grant.client.server_name
    find_grant(transaction, server_name, old_grant.user_id)  # for its lock
    is_leased = (_has_key(server_name, old_grant.user_id), oauth_grants.c.lease_id == lease_id)
    if new_grant is None:
        transaction.execute(oauth_grants.delete().where(*is_leased))
        return
    ciphertext = _encrypt_record(transaction, new_grant)
    statement = oauth_grants.update().where(*is_leased)
    transaction.execute(statement, ciphertext=ciphertext, lease_id="", lease_expires_at=0)


def insert_sign_in(transaction: Transaction, token: str, sign_in: SignIn, lifetime_seconds: float) -> None:
    transaction.execute(oauth_sign_ins.delete().where(oauth_sign_ins.c.expires_at <= transaction.now))
    transaction.insert_row(
        oauth_sign_ins,
        digest=_compute_digest(token),
        ciphertext=_encrypt_record(transaction, sign_in),
        expires_at=transaction.now + lifetime_seconds,
    )


def find_sign_in(transaction: Transaction, token: str) -> SignIn | None:
    columns = oauth_sign_ins.c
    statement = select(columns.ciphertext).where(
        columns.digest == _compute_digest(token), columns.expires_at > transaction.now
    )
    return _decrypt_record(transaction, SignIn, transaction.fetch_scalar(statement))


def take_sign_in(transaction: Transaction, token: str) -> SignIn | None:
    """Of concurrent calls, only one returns the sign-in."""
    sign_in = find_sign_in(transaction, token)
    statement = oauth_sign_ins.delete().where(oauth_sign_ins.c.digest == _compute_digest(token))
    return sign_in if sign_in and transaction.execute(statement) else None


def delete_restored_grants(transaction: Transaction) -> None:
    """Since the backup, a grant may have been disconnected, its refresh token spent, or a link used."""
    transaction.execute(oauth_grants.delete())
    transaction.execute(oauth_sign_ins.delete())


def reencrypt_records(transaction: Transaction) -> None:
    """Encrypt with the first key each lasting record that another key encrypted."""
    cipher = _build_cipher(transaction)
    first_key_cipher = Cipher(transaction.policy.encryption_key[:1], _KEY_PURPOSE)
    for table in (oauth_clients, oauth_grants):
        for row in transaction.fetch_all(select(table).order_by(*table.primary_key)):
            if first_key_cipher.decrypt_text(row.ciphertext) or not (
                text := cipher.decrypt_text(row.ciphertext)
            ):
                continue
            has_key = [column == getattr(row, column.name) for column in table.primary_key]
            statement = table.update().where(*has_key, table.c.ciphertext == row.ciphertext)
            transaction.execute(statement, ciphertext=cipher.encrypt_text(text))


def _has_key(server_name: str, user_id: str) -> ColumnElement[bool]:
    return (oauth_grants.c.user_id == user_id) & (oauth_grants.c.server_name == server_name)


def _compute_digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _build_cipher(transaction: Transaction) -> Cipher:
    if not transaction.policy.encryption_key:
        raise UserFacingError("Signing in is not set up: every process needs ENCRYPTION_KEY.")
    return Cipher(transaction.policy.encryption_key, _KEY_PURPOSE)


def _encrypt_record(transaction: Transaction, record: OAuthClient | Grant | SignIn) -> str:
    return _build_cipher(transaction).encrypt_text(json.dumps(asdict(record)))


def _decrypt_record[Record](
    transaction: Transaction, record_type: type[Record], ciphertext: str | None
) -> Record | None:
    if ciphertext is None:
        return None
    if (text := _build_cipher(transaction).decrypt_text(ciphertext)) is None:
        log.warning("No key in ENCRYPTION_KEY decrypts a stored %s", record_type.__name__)
        return None
    values = json.loads(text)
    if "client" in values:
        values["client"] = OAuthClient(**values["client"])
    return record_type(**values)
