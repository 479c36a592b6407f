"""Finds the paths of a working copy that may have changed, in time that depends only on what was touched."""

import os
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from agents.core.errors import UpstreamError
from agents.repositories.directory_watcher import DirectoryWatcher, is_under
from agents.repositories.work_tree import WorkTree, run_blocking
from agents.sandbox import MemoryWorkspace, Sandbox
from agents.services.files import list_parent_paths

# Never part of a change, even in a repository whose .gitignore omits them.
_DEFAULT_IGNORE_PATTERNS = ("__pycache__/", "*.egg-info/", ".venv/", "node_modules/")
_CHECK_IGNORE_TIMEOUT_SECONDS = 120
_MAX_PREFETCHED_PATH_COUNT = 500
# It uses a new git directory, because a command may have changed or deleted the working copy's own.
_CHECK_IGNORE_SCRIPT = f"""
export GIT_DIR=/tmp/git GIT_WORK_TREE=.
mkdir -p $GIT_DIR/objects $GIT_DIR/refs $GIT_DIR/info && echo 'ref: refs/heads/main' > $GIT_DIR/HEAD
printf '%s\\n' {shlex.join(_DEFAULT_IGNORE_PATTERNS)} > $GIT_DIR/info/exclude
git check-ignore --no-index -z --stdin < /workspace/.paths > /workspace/.ignored
"""


class ChangeScanner:
    """Watches each directory that git does not ignore, so installed dependencies cost nothing."""

    def __init__(
        self, tree: WorkTree, sandbox: Sandbox, workspace_path: str, tracked_paths: Collection[str]
    ) -> None:
        self.watcher = DirectoryWatcher(tree.root)
        self._tree = tree
        self._sandbox = sandbox
        self._workspace_path = workspace_path
        self._tracked_paths = tracked_paths
        self._tracked_directories = {"", *list_parent_paths(tracked_paths)}

    def has_events(self) -> bool:
        self.watcher.read_events()
        return bool(self.watcher.touched_files or self.watcher.touched_directories)

    def clear_events(self) -> None:
        self.watcher.touched_files.clear()
        self.watcher.touched_directories.clear()

    async def scan_touched_paths(self, stored_paths: Collection[str]) -> dict[str, bool]:
        """Map each path that may have changed to whether git would include it. The events are kept."""
        candidates, untracked = await run_blocking(self._scan_tracked_directories, stored_paths)
        # Each check starts a sandbox. A large directory takes a second one, so an ignored one is not read.
        checked = untracked | await run_blocking(self._prefetch_descendants, untracked)
        included = await self._exclude_ignored(checked)
        roots = {path: is_directory for path, is_directory in included.items() if path in untracked}
        descendants = await run_blocking(lambda: dict(self._iter_descendants(roots)))
        included |= await self._exclude_ignored(
            {path: descendants[path] for path in descendants.keys() - checked}
        )
        await run_blocking(self._watch_directories, included)
        return candidates | {path: True for path, is_directory in included.items() if not is_directory}

    def _scan_tracked_directories(
        self, stored_paths: Collection[str]
    ) -> tuple[dict[str, bool], dict[str, bool]]:
        """Return the candidates, and whether each untracked path among them is a directory."""
        files, directories = self.watcher.touched_files, self.watcher.touched_directories
        directories |= {path.rpartition("/")[0] for path in files if PurePosixPath(path).name == ".gitignore"}
        touched_paths = set(files)
        if directories:
            self.watcher.remove_watches(directories)
            touched_paths |= {path for path in stored_paths if is_under(path, directories)}
        if not self._tracked_directories.isdisjoint(directories):
            touched_paths |= {path for path in self._tracked_paths if is_under(path, directories)}
        candidates = {path: path in self._tracked_paths for path in touched_paths}

        entries = {path: self._tree.find_entry(path) for path in files | directories}
        queue = [(path, entry.kind == "directory") for path, entry in entries.items() if entry]
        untracked, visited_paths = {}, set()
        while queue:
            path, is_directory = queue.pop()
            if path in visited_paths or _is_git_directory(path):
                continue
            visited_paths.add(path)
            if is_directory and path in self._tracked_directories:
                self.watcher.add_watch(path)
                queue += self._tree.list_children(path).items()
            elif not is_directory and path in stored_paths and not is_under(path, directories):
                candidates[path] = True  # it was not ignored, and no .gitignore above it has changed
            elif is_directory or path not in self._tracked_paths:
                untracked[path] = is_directory
        return candidates, untracked

    def _prefetch_descendants(self, entries: dict[str, bool]) -> dict[str, bool]:
        with suppress(OSError):  # an unreadable directory matters only if it is not ignored
            return dict(islice(self._iter_descendants(entries), _MAX_PREFETCHED_PATH_COUNT))
        return {}

    def _iter_descendants(self, entries: dict[str, bool]) -> Iterator[tuple[str, bool]]:
        directories = [path for path, is_directory in entries.items() if is_directory]
        while directories:
            for path, is_directory in self._tree.list_children(directories.pop()).items():
                if not _is_git_directory(path):
                    yield path, is_directory
                    directories += [path] if is_directory else []

    def _watch_directories(self, entries: dict[str, bool]) -> None:
        for path, is_directory in entries.items():
            if is_directory:
                self.watcher.add_watch(path)

    async def _exclude_ignored(self, entries: dict[str, bool]) -> dict[str, bool]:
        if not entries:
            return {}
        # The prefix keeps git from reading a leading colon as pathspec magic.
        paths = os.fsencode("".join(f"./{path}\0" for path in entries))
        workspace = MemoryWorkspace({"/workspace/.paths": paths})
        result = await self._sandbox.run(
            f"cd {self._workspace_path} || exit 2{_CHECK_IGNORE_SCRIPT}",
            workspace,
            _CHECK_IGNORE_TIMEOUT_SECONDS,
        )
        if result.exit_code > 1 or "/workspace/.ignored" not in workspace.written_contents:
            raise UpstreamError(f"git check-ignore failed: {result.output}")
        ignored = set(os.fsdecode(workspace.written_contents["/workspace/.ignored"]).split("\0"))
        return {path: is_directory for path, is_directory in entries.items() if f"./{path}" not in ignored}


def _is_git_directory(path: str) -> bool:
    return path.rpartition("/")[2].lower() == ".git"
