"""The proxy on both event loops. It connects only to servers that the test starts on loopback."""

import asyncio
import http.client
import random
import socket
import threading
from contextlib import closing, suppress

import pytest
import uvloop

from agents.sandbox import HostAllowList
from agents.sandbox import proxy as proxy_module
from tests.support.package_index import PackageIndex


class ProxyThread:
    def __init__(self, loop, allowed_hosts):
        self.proxy = proxy_module.AllowListProxy(HostAllowList(allowed_hosts))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = self._listener.getsockname()
        self._loop = loop
        self._task = loop.create_task(self.proxy.serve_connections(self._listener))
        self._thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([self._task]),))
        self._thread.start()
        self.client = http.client.HTTPConnection(*self.address, timeout=20)

    def fetch_url(self, url, method="GET", **options):
        self.client.request(method, url, **options)
        response = self.client.getresponse()
        return response.status, response.read()

    def exchange_bytes(self, request):
        with socket.create_connection(self.address, timeout=20) as connection:
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as response:
                return response.read()

    def close(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self.client.close()
        self._listener.close()
        self._loop.close()
        with suppress(asyncio.CancelledError):
            self._task.result()


@pytest.fixture(params=[asyncio.SelectorEventLoop, uvloop.Loop], ids=["asyncio", "uvloop"])
def start_proxy(request):
    """Every name resolves to 127.0.0.1, and is recorded in `resolved_hosts`."""
    proxies, resolved_hosts = [], []

    class LoopbackResolverLoop(request.param):
        async def getaddrinfo(self, host, port, **_):
            if host != "127.0.0.1":  # uvloop also passes the checked address through here
                resolved_hosts.append(host)
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))]

    def start_proxy(*allowed_hosts):
        proxies.append(ProxyThread(LoopbackResolverLoop(), allowed_hosts))
        proxies[-1].resolved_hosts = resolved_hosts
        return proxies[-1]

    yield start_proxy
    for proxy in proxies:
        proxy.close()


@pytest.fixture
def index():
    with PackageIndex() as index:
        index.add_response("/", b"ok")
        yield index


def test_each_request_of_a_kept_alive_connection_is_checked_before_any_lookup(start_proxy, index):
    proxy = start_proxy(f"*.test:{index.port}", "127.0.0.0/8")
    assert proxy.fetch_url(f"http://a.test:{index.port}") == (200, b"ok")
    first_socket = proxy.client.sock
    assert proxy.fetch_url(f"http://B.test.:{index.port}/", "HEAD") == (200, b"")
    assert first_socket is not None and proxy.client.sock is first_socket
    assert proxy.fetch_url(f"http://a.test@secret.invalid:{index.port}/")[0] == 403
    assert proxy.fetch_url(index.url)[0] == 403
    assert proxy.resolved_hosts == ["a.test", "b.test"]


def test_allowed_name_with_a_non_public_address_is_refused(start_proxy, index):
    proxy = start_proxy(f"a.test:{index.port}")
    assert proxy.fetch_url(f"http://a.test:{index.port}/")[0] == 403
    assert proxy.fetch_url(f"a.test:{index.port}", "CONNECT")[0] == 403
    [notice] = proxy.proxy.notices
    assert "127.0.0.1 is not a public address" in notice and "sandbox_allowed_hosts" in notice
    assert index.requests == []


def test_large_bodies_and_the_path_are_unchanged_but_the_host_header_is_replaced(start_proxy, index):
    content = random.Random(0).randbytes(8_000_000)
    url = index.add_response("/@a%2fb/../c?d=%7e+e", content)
    headers = {"Host": "other.test", "Proxy-Authorization": "Basic eA==", "Expect": "100-continue"}
    assert start_proxy(index.host_entry).fetch_url(url, "POST", body=content, headers=headers) == (
        200,
        content,
    )
    [request] = index.requests
    assert request.body == content
    assert request.headers["Host"] == index.host_entry
    assert "Proxy-Authorization" not in request.headers


def test_tunnel_forwards_early_data_and_survives_a_half_close(start_proxy, index):
    content = random.Random(0).randbytes(8_000_000)
    index.add_response("/large", content)
    request = f"CONNECT {index.host_entry} HTTP/1.0\r\n\r\nGET /large HTTP/1.1\r\nHost: a\r\n\r\n"
    assert start_proxy(index.host_entry).exchange_bytes(request.encode()).endswith(content)


def test_malformed_requests_and_a_dead_server_leave_the_proxy_working(start_proxy, index):
    with closing(socket.socket()) as unconnectable:
        unconnectable.bind(("127.0.0.1", 0))
        dead_host = f"127.0.0.1:{unconnectable.getsockname()[1]}"
        proxy = start_proxy(index.host_entry, dead_host)
        assert proxy.fetch_url(f"http://{dead_host}/")[0] == 502
    for target in ("/", "ftp://a.test/", "http://[x", "http://a.test:99999/", "http://./", "http://a%00b/"):
        response = proxy.exchange_bytes(f"GET {target} HTTP/1.0\r\n\r\n".encode())
        assert response.startswith((b"HTTP/1.1 400", b"HTTP/1.1 403")), target
    assert proxy.exchange_bytes(b"\x16\x03\x01 not HTTP") == b""
    for number in range(20):
        proxy.fetch_url(f"http://host{number}.test/")
    assert len(proxy.proxy.notices) == proxy_module.MAX_NOTICE_COUNT
    assert proxy.fetch_url(index.url) == (200, b"ok")


def test_connection_over_the_limit_waits_for_a_free_slot(start_proxy, index, monkeypatch):
    monkeypatch.setattr(proxy_module, "MAX_CONNECTION_COUNT", 1)
    proxy = start_proxy(index.host_entry)
    proxy.fetch_url(index.url)
    with closing(http.client.HTTPConnection(*proxy.address, timeout=20)) as second_client:
        second_client.request("GET", f"{index.url}/second")
        proxy.fetch_url(index.url)
        assert [request.path for request in index.requests] == ["/", "/"]
        proxy.client.close()
        assert second_client.getresponse().status == 404
