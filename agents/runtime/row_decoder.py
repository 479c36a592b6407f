"""Decodes checkpoint rows, and caches the long histories that each turn would decode again."""

import pickle
import threading
from typing import Any

from cachetools import LRUCache, cached
from langgraph.checkpoint.serde.base import SerializerProtocol

from agents.db.checkpoints import CheckpointRow

_MIN_CACHED_ROW_BYTES = 20_000
_MAX_CACHE_BYTES = 16_000_000  # of pickles; the rows that are their keys take about as much


def decode_row(serializer: SerializerProtocol, row: CheckpointRow) -> Any:
    """Each call returns new objects, because a project's middleware may mutate a message in place."""
    if row.channel == "messages" and len(row.data) >= _MIN_CACHED_ROW_BYTES:
        return pickle.loads(_convert_to_pickle(serializer, row))
    return serializer.loads_typed((row.encoding, row.data))


# By content, so another worker's writes cannot make an entry stale.
@cached(LRUCache(_MAX_CACHE_BYTES, getsizeof=len), lock=threading.Lock())
def _convert_to_pickle(serializer: SerializerProtocol, row: CheckpointRow) -> bytes:
    """Unpickling skips validation, so it is several times faster than decoding. No pickle is stored."""
    return pickle.dumps(serializer.loads_typed((row.encoding, row.data)))
