"""Renders the files of a new project from `sidethread/templates/`."""

import json
import sys
from pathlib import Path
from typing import Any

from agents.core.data_packages import has_data_extra
from sidethread.commands.manifest import format_yaml
from sidethread.install_source import InstallSource

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
_IGNORED_PATTERNS = (".env", ".sidethread/", ".venv/", "__pycache__/")
_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# It fails to install, whereas a bare name would install whatever PyPI has under it.
UNKNOWN_SOURCE = InstallSource("file:///path/to/sidethread")


def render_project_files(manifest: dict[str, Any], source: InstallSource) -> dict[str, str]:
    """Return each file's text by its name."""
    is_socket_mode = manifest["settings"]["socket_mode_enabled"]
    transport = _read_template("env-socket" if is_socket_mode else "env-http").strip()
    requirement = f"sidethread{'[data]' if has_data_extra() else ''} @ {source.url}"
    return {
        "agent.py": _read_template("agent.py"),
        "instructions.md": _read_template("instructions.md"),
        "test_agent.py": _read_template("test_agent.py.txt"),
        ".env": _read_template("env").format(transport=transport),
        ".gitignore": "\n".join([*_IGNORED_PATTERNS, ""]),
        "manifest.yml": format_yaml(manifest),
        "pyproject.toml": _read_template("pyproject.toml.txt").format(
            python_version=_PYTHON_VERSION, requirement=_quote_value(requirement)
        ),
        "Procfile": _read_template("Procfile"),
        **_render_container_files(source.local_path, is_socket_mode),
    }


def _render_container_files(source_path: Path | None, is_socket_mode: bool) -> dict[str, str]:
    copy_source = build_contexts = ""
    if source_path:
        is_archive = source_path.is_file()
        context = source_path.parent if is_archive else source_path
        copy_arguments = _quote_value([source_path.name if is_archive else ".", str(source_path)])
        copy_source = (
            "# pyproject.toml names this local path. compose.yml supplies it as a build context.\n"
            f"COPY --from=sidethread-source {copy_arguments}\n"
        )
        escaped_context = _quote_value(str(context).replace("$", "$$"))
        build_contexts = f"      additional_contexts:\n        sidethread-source: {escaped_context}\n"
    return {
        "Dockerfile": _read_template("Dockerfile").format(
            python_version=_PYTHON_VERSION, copy_source=copy_source
        ),
        ".dockerignore": "".join(f"**/{pattern}\n" for pattern in (*_IGNORED_PATTERNS, ".git/")),
        "compose.yml": _read_template("compose.yml").format(
            build_contexts=build_contexts, ports_comment="# " if is_socket_mode else ""
        ),
    }


def _quote_value(value: str | list[str]) -> str:
    """JSON is also valid in TOML, YAML and a Dockerfile."""
    return json.dumps(value, ensure_ascii=False)


def _read_template(name: str) -> str:
    return (_TEMPLATE_DIRECTORY / name).read_text("utf-8")
