"""Connects the sandbox's network namespace to the proxy outside it."""

from __future__ import annotations

import os
import socket

BACKLOG_SIZE = 1024


def send_proxy_listener(channel_fd: int) -> None:
    """Listen on the sandbox's loopback, and pass the socket to the host, which accepts its connections.

    Both sockets are closed here before the command starts, so it can only connect to the port.
    """
    listener = socket.create_server(("127.0.0.1", 0), backlog=BACKLOG_SIZE)
    with listener, socket.socket(fileno=channel_fd) as channel:
        socket.send_fds(channel, [b"\0"], [listener.fileno()])
        proxy_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.environ.update(dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy_url))
