"""One cache of compiled SQL for all engines in a worker. Each test's new engine would start with none."""

from sqlalchemy import Engine, event


class _StatementCache(dict):
    """SQLAlchemy's keys start with the engine's own dialect instance, which is replaced by its class."""

    def get(self, key):
        return super().get((type(key[0]), *key[1:]))

    def __setitem__(self, key, statement):
        super().__setitem__((type(key[0]), *key[1:]), statement)


def share_compiled_statements():
    cache = _StatementCache()
    event.listen(
        Engine, "engine_connect", lambda connection: connection.execution_options(compiled_cache=cache)
    )
