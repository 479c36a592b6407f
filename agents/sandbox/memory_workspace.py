"""A `Workspace` for files that are already in memory."""

from collections.abc import AsyncIterator, Mapping

from agents.sandbox.base import MIB
from agents.sandbox.guest.workspace import FileEntry, Quota

DEFAULT_QUOTA = Quota(
    max_total_bytes=100 * MIB, max_file_count=20_000, max_file_bytes=100 * MIB, max_path_length=500
)


class MemoryWorkspace:
    """`kinds` and `written_kinds` have an item for each path that is not a plain file."""

    def __init__(
        self,
        contents: Mapping[str, bytes],
        kinds: Mapping[str, str] | None = None,
        quota: Quota = DEFAULT_QUOTA,
    ) -> None:
        self.entries: Mapping[str, FileEntry] = {
            path: FileEntry((kinds or {}).get(path, "file"), len(content))
            for path, content in contents.items()
        }
        self.quota = quota
        self.written_contents: dict[str, bytes] = {}
        self.written_kinds: dict[str, str] = {}
        self._contents = contents

    async def iter_contents(self) -> AsyncIterator[bytes]:
        for content in self._contents.values():
            yield content

    async def stage_file(self, path: str, kind: str, pieces: AsyncIterator[bytes]) -> None:
        self.written_contents[path] = b"".join([piece async for piece in pieces])
        if kind != "file":
            self.written_kinds[path] = kind
