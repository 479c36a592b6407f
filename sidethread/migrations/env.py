"""Runs the migrations inside the transaction that `sidethread.storage` has opened and locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="sidethread_version")
context.run_migrations()
