"""The hosts that commands may reach: `sandbox_allowed_hosts`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from agents.core.addresses import is_public_address, normalize_host, parse_host_entry

DEFAULT_PORTS = (80, 443)
_HOST_NAME_PATTERN = re.compile(r"([a-z0-9_-]{1,63}\.){0,126}[a-z0-9_-]{1,63}")


class _HostRule(NamedTuple):
    host: str  # a name, an IP address, or `*.` and a domain
    ports: tuple[int, ...]

    def matches_host(self, host: str) -> bool:
        if self.host.startswith("*."):
            return _is_host_name(host) and host.endswith(self.host.removeprefix("*"))
        return host == self.host


class HostAllowList:
    def __init__(self, entries: Iterable[str] = ()) -> None:
        """Raise `ValueError` for an invalid entry."""
        self.host_entries: list[str] = []
        self._rules: list[_HostRule] = []
        self._networks: list[IPv4Network | IPv6Network] = []
        for number, entry in enumerate(map(str.strip, entries), start=1):
            if network := _parse_network(entry):
                self._networks.append(network)
            elif rule := _parse_rule(entry):
                self.host_entries.append(entry)
                self._rules.append(rule)
            else:
                # The entry is not quoted, because an index's URL may hold a password.
                raise ValueError(
                    f"entry {number} must be a host, host:port, *.domain or a network such as 10.0.0.0/16, "
                    "with no path or credentials."
                )

    def lists_host(self, host: str) -> bool:
        return any(rule.matches_host(host) for rule in self._rules)

    def allows_host(self, host: str, port: int) -> bool:
        return any(rule.matches_host(host) and port in rule.ports for rule in self._rules)

    def allows_address(self, address: str, port: int) -> bool:
        """Check what an allowed host resolved to. Whoever controls its DNS can point it anywhere."""
        return (
            is_public_address(address)
            or self.allows_host(address, port)
            or any(ip_address(address) in network for network in self._networks)
        )


def _parse_network(entry: str) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(entry, strict=False) if "/" in entry else None
    return None


def _parse_rule(entry: str) -> _HostRule | None:
    url = parse_host_entry(f"[{entry}]" if ":" in entry and _is_ip_address(entry) else entry)
    if url is None or "@" in entry or url.query_string:
        return None
    host = normalize_host(url)
    if not (_is_ip_address(host) or _is_host_name(host.removeprefix("*."))):
        return None
    return _HostRule(host, DEFAULT_PORTS if url.explicit_port is None else (url.explicit_port,))


def _is_host_name(host: str) -> bool:
    return _HOST_NAME_PATTERN.fullmatch(host) is not None


def _is_ip_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
