"""Prevent server-side request forgery: block connections to non-public addresses."""

import os
import socket

from aiohttp import AddrInfoType
from yarl import URL

from agents.core.addresses import is_public_address, normalize_host, parse_host_entry
from agents.core.errors import UserFacingError


class SsrfGuard:
    """The socket factory for one request.

    It checks each socket's resolved address, so neither an unusual notation nor DNS rebinding bypasses it.
    """

    def __init__(self, url: URL) -> None:
        self.has_blocked_address = False
        self._is_allowlisted = any(
            normalize_host(allowed_url) == normalize_host(url)
            and allowed_url.explicit_port in (None, url.port)
            for allowed_url in _parse_allowed_hosts()
        )

    def create_socket(self, address_info: AddrInfoType) -> socket.socket:
        family, socket_type, protocol, _, (address, *_) = address_info
        if not (self._is_allowlisted or is_public_address(address)):
            self.has_blocked_address = True
            # After an OSError, aiohttp tries the host's next address.
            raise PermissionError(f"{address} is not a public address")
        return socket.socket(family, socket_type, protocol)


def _parse_allowed_hosts() -> list[URL]:
    hosts = []
    for entry in os.environ.get("FETCH_ALLOWED_HOSTS", "").replace(",", " ").split():
        url = parse_host_entry(entry)
        if url is None or "*" in normalize_host(url):
            raise UserFacingError(
                "Each entry of the FETCH_ALLOWED_HOSTS setting must be a host or host:port. One is not."
            )
        hosts.append(url)
    return hosts
