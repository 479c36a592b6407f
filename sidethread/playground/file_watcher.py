"""Reports changes to the files that define a project's agent."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

from watchfiles import Change, DefaultFilter, awatch

_CONFIG_NAMES = ("agent.py", "instructions.md", "skills", "mcp.json", ".mcp.json", "langgraph.json")
_DEFAULT_FILTER = DefaultFilter()  # excludes caches and editors' temporary files


async def watch_project_files(project_directory: Path) -> AsyncIterator[set[Path]]:
    """Yield the paths in each batch of changes. `project_directory` must be resolved."""

    def is_relevant(change: Change, file_name: str) -> bool:
        path = Path(file_name).relative_to(project_directory)
        if str(path) in _CONFIG_NAMES:
            return True
        if not path.parts or any(part.startswith(".") or part == "site-packages" for part in path.parts):
            return False
        is_source = path.suffix == ".py" or path.parts[0].lower() in _CONFIG_NAMES
        return is_source and _DEFAULT_FILTER(change, str(path))

    while True:
        # Any other directory may be a home directory, whose tree is too large to watch.
        is_recursive = _is_project(project_directory)
        batches = awatch(
            project_directory,
            watch_filter=is_relevant,
            recursive=is_recursive,
            ignore_permission_denied=True,
            rust_timeout=100,  # milliseconds; a cancellation, and so the playground's exit, waits this long
        )
        async with aclosing(batches):
            async for changes in batches:
                paths = {Path(file_name) for _, file_name in changes}
                yield paths
                if not is_recursive and _is_project(project_directory):
                    break


def _is_project(directory: Path) -> bool:
    return any((directory / name).exists() for name in _CONFIG_NAMES)
