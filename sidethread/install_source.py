"""Finds where this Sidethread was installed from. It is not on PyPI, so a project must name that source."""

import json
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class InstallSource:
    url: str  # for a requirement: `sidethread @ <url>`
    local_path: Path | None = None  # the wheel or directory, if it is on this machine


def find_install_source() -> InstallSource | None:
    """Return None after an installation by name, as from a private index, which records no source."""
    text = distribution("sidethread").read_text("direct_url.json")
    return parse_direct_url(text) if text else None


def parse_direct_url(text: str) -> InstallSource:
    """Parse the record that PEP 610 defines."""
    record = json.loads(text)
    url = record["url"]
    local_path = Path.from_uri(url) if urlsplit(url).scheme == "file" else None
    if vcs_info := record.get("vcs_info"):
        url = f"{vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return InstallSource(url, local_path)
