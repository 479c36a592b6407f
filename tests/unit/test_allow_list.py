"""Hosts and addresses are only classified here. Nothing is resolved or connected to."""

import pytest

from agents import define_deep_agent
from agents.core.errors import ConfigurationError
from agents.sandbox import HostAllowList


@pytest.mark.parametrize(
    ("entry", "host", "port", "is_allowed"),
    [
        ("a.test", "a.test", 443, True),
        (" A.Test. ", "a.test", 80, True),
        ("https://a.test/", "a.test", 443, True),
        ("bücher.test", "xn--bcher-kva.test", 443, True),
        ("a.test:8443", "a.test", 8443, True),
        ("*.a.test", "x.y.a.test", 443, True),
        ("2001:DB8::1", "2001:db8::1", 443, True),
        ("[::1]:8080", "::1", 8080, True),
        ("a.test", "a.test", 22, False),
        ("a.test:8443", "a.test", 443, False),
        ("a.test", "x.a.test", 443, False),
        ("*.a.test", "a.test", 443, False),
        ("*.a.test", "xa.test", 443, False),
        ("*.a.test", "other.test\0.a.test", 443, False),
        ("10.0.0.0/8", "10.0.0.1", 443, False),
    ],
)
def test_entry_allows_only_its_host_and_ports(entry, host, port, is_allowed):
    assert HostAllowList([entry]).allows_host(host, port) == is_allowed


@pytest.mark.parametrize(
    ("address", "is_allowed"),
    [
        *((address, True) for address in ("93.184.216.34", "10.1.2.3", "192.168.0.7")),
        *((address, False) for address in ("10.2.0.1", "127.0.0.1", "169.254.1.1", "::ffff:127.0.0.1")),
    ],
)
def test_non_public_address_must_be_listed(address, is_allowed):
    allow_list = HostAllowList(["a.test", "10.1.0.0/16", "192.168.0.7", "127.0.0.1:8080"])
    assert allow_list.allows_address(address, 443) == is_allowed


@pytest.mark.parametrize(
    "entry", ["", "*", "a.*.test", "a.test:x", "a.test/simple", "a.test,b.test", "https://me:hunter2@a.test"]
)
def test_invalid_entry_is_refused_without_being_quoted(entry):
    with pytest.raises(ConfigurationError, match="sandbox_allowed_hosts: entry 2 must be a host") as error:
        define_deep_agent(sandbox_allowed_hosts=["a.test", entry])
    assert "hunter2" not in str(error.value)


def test_allow_list_is_refused_for_a_backend_that_would_not_enforce_it():
    with pytest.raises(ConfigurationError, match=r"sandbox_allowed_hosts.*only to bubblewrap"):
        define_deep_agent(sandbox=lambda: None, sandbox_allowed_hosts=["a.test"])
