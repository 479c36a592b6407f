"""Copies a project's skills for a command. Mounting `skills/` would also expose its hidden files."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agents.sandbox.mounts import BindMount

SKILLS_DIRECTORY = Path("/skills")


def copy_skill_files(skill_files: Mapping[str, Path | str], private_directory: Path) -> BindMount:
    """`skill_files` has a host path or a text for each path under `SKILLS_DIRECTORY`. It blocks."""
    root = private_directory / SKILLS_DIRECTORY.name
    for relative_path, source in skill_files.items():
        path = root / relative_path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, str):
            path.write_text(source, "utf-8")
        else:
            with suppress(FileNotFoundError, PermissionError):  # only a command that needs it should fail
                shutil.copyfile(source, path)
    for path in (root, *root.rglob("*")):
        path.chmod(0o755)  # under root, commands run as another user
    return BindMount(root, SKILLS_DIRECTORY)
