"""The tables of OAuth. Each `ciphertext` is a record of `agents.core.oauth_entities`."""

from sqlalchemy import Column, Double, Text

from agents.db.schema import define_table

oauth_clients = define_table(
    "oauth_clients",
    Column("server_name", Text, primary_key=True),
    Column("ciphertext", Text, nullable=False),
)

oauth_grants = define_table(
    "oauth_grants",
    Column("user_id", Text, primary_key=True),
    Column("server_name", Text, primary_key=True),
    Column("ciphertext", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    # The lease of the one refresh that may be in flight.
    Column("lease_id", Text, nullable=False),
    Column("lease_expires_at", Double, nullable=False),
)

oauth_sign_ins = define_table(
    "oauth_sign_ins",
    Column("digest", Text, primary_key=True),  # of the link's token, or of the `state` parameter
    Column("ciphertext", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)
