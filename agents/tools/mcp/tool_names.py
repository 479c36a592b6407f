"""Tool names that every provider accepts: at most 64 of `A-Za-z0-9_-`, starting with a letter or `_`."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable

MAX_NAME_LENGTH = 64
HASH_LENGTH = 8


def build_tool_prefix(server_name: str) -> str:
    return re.sub("^(?=[0-9-])", "_", _sanitize_name(server_name)) + "_"


def build_tool_names(
    server_name: str,
    mcp_names: Collection[str],
    all_server_names: Iterable[str],
    reserved_names: Collection[str] = (),
) -> dict[str, str]:
    """Map each of `mcp_names` to the name that the model sees, regardless of which servers are connected.

    A name that is too long, or that could collide with another or with `reserved_names`, gets a hash suffix.
    """
    prefix = build_tool_prefix(server_name)
    longer_prefixes = tuple(
        other for other in map(build_tool_prefix, all_server_names) if len(other) > len(prefix)
    )
    names = {mcp_name: prefix + _sanitize_name(mcp_name) for mcp_name in mcp_names}
    name_counts = Counter(names.values())
    for mcp_name, name in names.items():
        collides_after_sanitizing = name_counts[name] > 1 and name != prefix + mcp_name
        may_collide = name.startswith(longer_prefixes) or name in reserved_names or collides_after_sanitizing
        if len(name) > MAX_NAME_LENGTH or may_collide:
            suffix = "_" + hashlib.sha256(ascii((server_name, mcp_name)).encode()).hexdigest()[:HASH_LENGTH]
            names[mcp_name] = name[: MAX_NAME_LENGTH - len(suffix)] + suffix
    return names


def _sanitize_name(name: str) -> str:
    return re.sub("[^A-Za-z0-9_-]", "_", name)
