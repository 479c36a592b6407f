"""Builds and pushes a commit in a temporary repository, from the base commit and the changes in SQL."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import batched
from pathlib import Path

from agents.db.database import Database
from agents.repositories.git import run_git, run_remote_git
from agents.repositories.mirror import Mirror
from agents.repositories.stored_changes import DELETED_KIND, Changes, write_changes
from agents.repositories.work_tree import WorkTree, remove_path, run_blocking
from agents.repositories.working_copy import convert_file_errors

_COMMITTER_NAME = "Sidethread"
_EMAIL_DOMAIN = "sidethread.invalid"
_STATUS_LABELS = {"A": "added", "D": "deleted"}
_MAX_PATH_ARGUMENT_COUNT = 200
# Formats that nobody can review as text. The diff only names such a file.
_OPAQUE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".ico", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
    *(".flac", ".mov", ".mp3", ".mp4", ".ogg", ".wav", ".webm", ".eot", ".otf", ".ttf", ".woff", ".woff2"),
    *(".docx", ".pdf", ".pptx", ".xlsx", ".parquet", ".sqlite", ".bz2", ".gz", ".xz", ".zip", ".zst"),
)


class CommitBuilder:
    """Its objects stay out of the mirror, which every conversation's sandbox can read."""

    def __init__(self, mirror: Mirror, directory: Path) -> None:
        self._mirror = mirror
        self._directory = directory

    async def write_tree(self, database: Database, base_commit: str, changes: Changes) -> str:
        """Return the id of the tree. Line endings are converted as `.gitattributes` says."""
        files_directory = self._directory / "files"  # so that no stored path can be in the git directory
        await run_blocking(files_directory.mkdir)
        await write_changes(database, WorkTree(files_directory), changes)
        environment = {"GIT_DIR": str(self._directory / ".git"), "GIT_WORK_TREE": str(files_directory)}
        await self._run_git("read-tree", base_commit)
        for options, is_deleted in ((["--force-remove"], True), (["--add", "--replace"], False)):
            paths = [path for path, file in changes.items() if (file.kind == DELETED_KIND) == is_deleted]
            stdin = "".join(f"{path}\0" for path in paths).encode()
            await run_git(
                files_directory,
                "update-index",
                *options,
                "-z",
                "--stdin",
                stdin=stdin,
                environment=environment,
            )
        return await self._run_git("write-tree")

    async def list_changed_files(self, parent: str, tree: str) -> list[str]:
        lines = (await self._run_git("diff-tree", "-r", "--name-status", parent, tree)).split("\n")
        entries = (line.split("\t") for line in lines if line)
        return [f"{path} ({_STATUS_LABELS.get(status, 'changed')})" for status, path in entries]

    async def compute_diff(self, parent: str, tree: str) -> bytes:
        """One NUL byte makes git call a script binary, so the content of such files is appended."""
        diff = await run_git(self._directory, "diff-tree", "--patch", "--find-renames", parent, tree)
        binary_paths = await self._list_binary_paths(parent, tree)
        hidden_paths = [path for path in binary_paths if not path.lower().endswith(_OPAQUE_SUFFIXES)]
        for paths in batched(hidden_paths, _MAX_PATH_ARGUMENT_COUNT, strict=False):
            arguments = ("--literal-pathspecs", "diff-tree", "--patch", "--text", parent, tree, "--", *paths)
            diff += await run_git(self._directory, *arguments)
        return diff

    async def create_commit(
        self, parent: str, tree: str, title: str, *, author_name: str, author_id: str, timestamp: float
    ) -> str:
        """The same arguments give the same commit id."""
        date = f"@{int(timestamp)} +0000"
        environment = {
            "GIT_AUTHOR_NAME": author_name,
            "GIT_AUTHOR_EMAIL": f"{author_id}@{_EMAIL_DOMAIN}",
            "GIT_AUTHOR_DATE": date,
            "GIT_COMMITTER_NAME": _COMMITTER_NAME,
            "GIT_COMMITTER_EMAIL": f"bot@{_EMAIL_DOMAIN}",
            "GIT_COMMITTER_DATE": date,
        }
        message = f"{title}\n".encode(errors="replace")
        output = await run_git(
            self._directory, "commit-tree", "-p", parent, tree, stdin=message, environment=environment
        )
        return output.decode().strip()

    async def push_commit(self, commit: str, branch: str) -> None:
        refspec = f"{commit}:refs/heads/{branch}"
        await run_remote_git(self._mirror.repository, self._directory, "push", "--quiet", refs=[refspec])

    async def _list_binary_paths(self, parent: str, tree: str) -> list[str]:
        """Omits deleted files."""
        output = await self._run_git("diff-tree", "-r", "-z", "--numstat", "--diff-filter=d", parent, tree)
        return [entry.removeprefix("-\t-\t") for entry in output.split("\0") if entry.startswith("-\t-\t")]

    async def _run_git(self, *arguments: str) -> str:
        output = await run_git(self._directory, *arguments)
        return output.decode(errors="backslashreplace").removesuffix("\n")


@asynccontextmanager
async def open_commit_builder(mirror: Mirror) -> AsyncIterator[CommitBuilder]:
    directory = mirror.directory.with_name(secrets.token_hex(8))
    try:
        with convert_file_errors("The server's DATA_DIR"):
            await run_git(directory.parent, "init", "--quiet", "--template=", str(directory))
            await run_blocking(_configure_repository, directory / ".git", mirror.directory)
            yield CommitBuilder(mirror, directory)
    finally:
        await run_blocking(remove_path, directory)


def _configure_repository(git_directory: Path, mirror_directory: Path) -> None:
    (git_directory / "objects/info/alternates").write_bytes(os.fsencode(mirror_directory / "objects"))
    # Otherwise `-diff` in a .gitattributes would hide a file's changes from the approver.
    (git_directory / "info").mkdir(exist_ok=True)
    (git_directory / "info/attributes").write_text("* !diff\n")
