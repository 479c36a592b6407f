"""Classifies network addresses and parses host entries, for `fetch_page` and the sandbox's proxy."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# `is_global` is true for these: IETF protocol assignments (in older Pythons), and Azure's host address.
EXTRA_PRIVATE_NETWORKS = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public_address(address: str) -> bool:
    try:
        ip = ip_address(address)
    except ValueError:  # a non-canonical form such as 127.1, which the OS would still accept
        return False
    if isinstance(ip, IPv6Address):
        embedded_ipv4 = IPv4Address(ip.packed[-4:]) if ip in NAT64 else ip.ipv4_mapped or ip.sixtofour
        if embedded_ipv4:
            return is_public_address(str(embedded_ipv4))
        return ip in GLOBAL_UNICAST and ip.is_global
    return (
        ip.is_global and not ip.is_multicast and not any(ip in network for network in EXTRA_PRIVATE_NETWORKS)
    )


def parse_host_entry(entry: str) -> URL | None:
    """Parse a host, `host:port` or a URL with no path. Return None for anything else."""
    try:
        url = URL(entry if "://" in entry else f"//{entry}")
    except ValueError:
        return None
    return url if url.raw_host and not url.path.strip("/") else None


def normalize_host(url: URL) -> str:
    return (url.raw_host or "").rstrip(".")


def is_loopback_url(url: str) -> bool:
    try:
        host = URL(url).host or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
