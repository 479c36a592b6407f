"""A server's refusal of a request, and its `WWW-Authenticate` header."""

import re

from agents.core.errors import PermissionDeniedError

_PARAMETER = re.compile(r'(?<![\w-])([\w-]++)\s*+=\s*+(?:"((?:\\.|[^"\\])*+)"|([^\s,]*+))')


class AccessDeniedError(PermissionDeniedError):
    """The response had `status` 401 or 403, so the request was not executed."""

    def __init__(self, status: int, challenge: str) -> None:
        super().__init__(f"The server denied access (HTTP {status}). Trying again will not help.")
        parameters = parse_challenge(challenge)
        self.status = status
        is_scope_error = parameters.get("error") == "insufficient_scope"
        self.required_scope = parameters.get("scope", "") if is_scope_error else ""


def parse_challenge(header: str) -> dict[str, str]:
    """Return the parameters by their names in lower case."""
    return {name.lower(): quoted or unquoted for name, quoted, unquoted in _PARAMETER.findall(header)}
