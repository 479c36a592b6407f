"""Column types that behave the same on SQLite and Postgres."""

import json
from typing import Any

from sqlalchemy import BigInteger, Dialect, Integer, Text, TypeDecorator

from agents.core.entities import Exposure, Origin, Usage

# SQLite generates a key only for a column declared as INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")


class SanitizedText(TypeDecorator[str]):
    """For untrusted text. Postgres cannot store a NUL, and neither database a lone surrogate."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class JsonText(TypeDecorator[Any]):
    """JSON stored as text, because Postgres's JSON types reject NUL and NaN."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value, default=str)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class UsageJson(JsonText):
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> Usage:
        return Usage(*super().process_result_value(value, dialect))


class OriginJson(JsonText):
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> Origin | None:
        return None if value is None else Origin(*super().process_result_value(value, dialect))


class ExposureJson(JsonText):
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> Exposure:
        private_sources, untrusted_source, author_ids = super().process_result_value(value, dialect)
        return Exposure(tuple(private_sources), untrusted_source, tuple(author_ids))
