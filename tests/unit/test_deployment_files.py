"""The deployment files that `init` writes agree on Sidethread's source."""

import json
import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from sidethread.install_source import parse_direct_url
from sidethread.project_files import render_project_files


def render_files(record, is_socket_mode=True):
    manifest = {"settings": {"socket_mode_enabled": is_socket_mode}}
    return render_project_files(manifest, parse_direct_url(json.dumps(record)))


def get_pinned_url(files):
    [requirement] = tomllib.loads(files["pyproject.toml"])["project"]["dependencies"]
    return Requirement(requirement).url


def test_a_git_branch_is_pinned_to_its_commit_and_needs_no_build_context():
    vcs_info = {"vcs": "git", "requested_revision": "main", "commit_id": "abc123"}
    files = render_files({"url": "https://git.example.com/a.git", "vcs_info": vcs_info, "subdirectory": "b"})
    assert get_pinned_url(files) == "git+https://git.example.com/a.git@abc123#subdirectory=b"
    assert yaml.safe_load(files["compose.yml"])["services"]["bot"]["build"] == {"context": "."}
    assert "sidethread-source" not in files["Dockerfile"]


@pytest.mark.parametrize("is_wheel", [True, False])
def test_a_local_source_is_copied_to_the_path_that_pyproject_names(tmp_path, is_wheel):
    path = tmp_path / "my café #1"
    path.touch() if is_wheel else path.mkdir()
    files = render_files({"url": path.as_uri()})
    assert get_pinned_url(files) == path.as_uri()
    [(name, context)] = yaml.safe_load(files["compose.yml"])["services"]["bot"]["build"][
        "additional_contexts"
    ].items()
    source, destination = json.loads(re.search(f"COPY --from={name} (.*)", files["Dockerfile"])[1])
    assert path.samefile(f"{context}/{source}")
    assert destination == str(path)


@pytest.mark.parametrize(
    ("is_socket_mode", "expected_ports"), [(True, None), (False, ["127.0.0.1:3000:3000"])]
)
def test_a_port_is_published_only_for_http_and_no_secret_enters_the_image(is_socket_mode, expected_ports):
    files = render_files({"url": "https://example.com/a.whl"}, is_socket_mode)
    assert yaml.safe_load(files["compose.yml"])["services"]["bot"].get("ports") == expected_ports
    assert {"**/.env", "**/.sidethread/"} <= set(files[".dockerignore"].split())
