"""A process's bare clone of a repository. Sandboxes mount it read-only, and it holds no token."""

import asyncio
import os
import re
from pathlib import Path
from typing import NamedTuple

from agents.core.errors import NotFoundError
from agents.core.suggestions import find_closest_name
from agents.repositories.definition import RepositoryDefinition
from agents.repositories.git import GitError, run_git, run_remote_git

_KIND_BY_MODE = {b"100644": "file", b"100755": "executable", b"120000": "symlink"}


class BaseFile(NamedTuple):
    kind: str
    size_bytes: int
    object_id: str


class ResolvedRef(NamedTuple):
    commit: str
    base_branch: str  # the target of a pull request


class Mirror:
    def __init__(self, repository: RepositoryDefinition, directory: Path) -> None:
        self.repository = repository
        self.directory = directory
        self._lock = asyncio.Lock()

    async def fetch_refs(self) -> None:
        await self._fetch(["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])

    async def ensure_commit(self, commit: str) -> None:
        if not await self.find_commit(commit):
            await self.fetch_refs()
        if not await self.find_commit(commit):
            await self._fetch([commit])  # no branch has it since a force-push

    async def resolve_ref(self, ref: str | None) -> ResolvedRef:
        """`ref` is a branch, a tag or a commit id, and defaults to the remote's default branch."""
        await self.fetch_refs()
        ref = ref or await fetch_default_branch(self.repository, self.directory)
        branches = await self.list_refs("heads")
        for name in (ref, ref.removeprefix("origin/").removeprefix("refs/heads/")):
            if name in branches:
                return ResolvedRef(branches[name], name)
        tags = await self.list_refs("tags")
        object_id = tags.get(ref.removeprefix("refs/tags/"), ref)
        if re.fullmatch("[0-9a-fA-F]{7,40}", object_id) and (commit := await self.find_commit(object_id)):
            return ResolvedRef(commit, await fetch_default_branch(self.repository, self.directory))
        closest_name = find_closest_name(ref, [*branches, *tags])
        hint = f"Did you mean {closest_name!r}?" if closest_name else "Omit ref for the default branch."
        raise NotFoundError(f"{self.repository.name} has no branch, tag or commit {ref!r}. {hint}")

    async def list_refs(self, namespace: str) -> dict[str, str]:
        """Return the object ids by name, of `heads` or `tags`."""
        output = await run_git(
            self.directory, "for-each-ref", "--format=%(refname:strip=2) %(objectname)", f"refs/{namespace}"
        )
        return dict(os.fsdecode(line).split(" ") for line in output.splitlines())

    async def find_commit(self, object_id: str) -> str | None:
        try:
            output = await run_git(
                self.directory.parent,
                *(f"--git-dir={self.directory}", "rev-parse", "--verify", f"{object_id}^{{commit}}"),
            )
        except GitError:
            return None
        return output.decode().strip()

    async def list_files(self, commit: str) -> dict[str, BaseFile]:
        """By path, without submodules."""
        output = await run_git(self.directory, "ls-tree", "-r", "-z", "--long", commit)
        return await asyncio.to_thread(_parse_tree, output)

    async def _fetch(self, refspecs: list[str]) -> None:
        async with self._lock:
            # Whatever the umask, the sandbox's user must be able to read it.
            options = ("--quiet", "--bare", "--template=", "--shared=0644")
            await run_git(self.directory.parent, "init", *options, str(self.directory))
            await run_remote_git(
                self.repository, self.directory, "fetch", "--quiet", "--prune", refs=refspecs
            )


async def fetch_default_branch(repository: RepositoryDefinition, directory: Path) -> str:
    output = await run_remote_git(repository, directory, "ls-remote", "--symref", refs=["HEAD"])
    if not (match := re.match(rb"ref: refs/heads/(\S+)\tHEAD", output)):
        raise NotFoundError(f"{repository.name} has no default branch. It may have no commits yet.")
    return os.fsdecode(match[1])


def _parse_tree(output: bytes) -> dict[str, BaseFile]:
    files = {}
    for entry in output.split(b"\0")[:-1]:
        metadata, _, path = entry.partition(b"\t")
        mode, _, object_id, size = metadata.split()
        if kind := _KIND_BY_MODE.get(mode):
            files[os.fsdecode(path)] = BaseFile(kind, int(size), object_id.decode())
    return files
