"""Select the file changes that can be stored, and describe the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from .workspace import WORKSPACE, FileEntry, FileState, Quota, find_temporary_copies, scan_workspace

MAX_LISTED_PATHS = 20


class FileChanges(NamedTuple):
    written_entries: dict[str, FileEntry]
    deleted_paths: list[str]
    notices: list[str]


def compute_changes(input_states: Mapping[str, FileState], quota: Quota) -> FileChanges:
    """If any file is not kept, no deletion is applied: the file may be a moved or packed original."""
    states, rejection_reasons = scan_workspace(input_states, quota)
    changed = {path: state for path, state in states.items() if state != input_states.get(path)}
    deleted_paths = sorted(input_states.keys() - states.keys() - rejection_reasons.keys())
    removed_states = {input_states[path] for path in deleted_paths} - set(states.values())
    for path in find_temporary_copies(removed_states):
        rejection_reasons[path] = f"only files under {WORKSPACE} are stored"
    total_bytes = sum(state.entry.size_bytes for state in states.values())
    is_within_quota = total_bytes <= quota.max_total_bytes and len(states) <= quota.max_file_count
    if not rejection_reasons and (is_within_quota or not changed):
        return FileChanges({path: state.entry for path, state in changed.items()}, deleted_paths, [])

    for path in _find_conflicting_paths(changed, input_states):
        rejection_reasons.setdefault(path, "it would replace a file or directory that is not deleted")
    while True:
        entries = _select_within_quota(changed, input_states, quota, rejection_reasons)
        # After `mv a b; echo new > a`, the stored `a` is the only copy of a `b` that is not kept.
        lost_digests = {state.digest for path, state in changed.items() if path not in entries}
        original_paths = [
            path
            for path in entries.keys() & input_states.keys()
            if input_states[path].entry.size_bytes and input_states[path].digest in lost_digests
        ]
        if not original_paths:
            return FileChanges(entries, [], _describe_rejections(rejection_reasons, deleted_paths))
        rejection_reasons.update(dict.fromkeys(original_paths, "it would overwrite a file whose move failed"))


def format_paths(paths: Collection[str]) -> str:
    """List `paths`. If there are many, list the directories that contain them, with counts."""
    counts = Counter(paths)
    depth = max(path.count("/") for path in paths)
    while len(counts) > MAX_LISTED_PATHS and depth > 2:
        depth -= 1
        counts = Counter(_truncate_path(path, depth) for path in paths)
    labels = [
        f"{count:,} in {path!r}" if path[-1] == "/" else repr(path) for path, count in sorted(counts.items())
    ]
    omitted_count = len(labels) - MAX_LISTED_PATHS
    return ", ".join(labels[:MAX_LISTED_PATHS]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )


def _truncate_path(path: str, depth: int) -> str:
    parts = path.split("/")
    return "/".join([*parts[: depth + 1], ""]) if len(parts) > depth + 1 else path


def _select_within_quota(
    changed: Mapping[str, FileState],
    input_states: Mapping[str, FileState],
    quota: Quota,
    rejection_reasons: dict[str, str],
) -> dict[str, FileEntry]:
    """Add each file that does not fit beside the input files to `rejection_reasons`."""
    input_sizes = {path: state.entry.size_bytes for path, state in input_states.items()}
    added_bytes = {path: state.entry.size_bytes - input_sizes.get(path, 0) for path, state in changed.items()}
    total_bytes, file_count = sum(input_sizes.values()), len(input_sizes)
    entries = {}
    # Edits go first, and then what looks least like build output: shallow and small files.
    for path in sorted(
        changed.keys() - rejection_reasons.keys(),
        key=lambda path: (0 if path in input_sizes else path.count("/"), added_bytes[path], path),
    ):
        new_file_count = file_count + (path not in input_sizes)
        if total_bytes + added_bytes[path] > quota.max_total_bytes:
            rejection_reasons[path] = f"the workspace holds at most {quota.max_total_bytes:,} bytes"
        elif new_file_count > quota.max_file_count:
            rejection_reasons[path] = f"the workspace holds at most {quota.max_file_count:,} files"
        else:
            total_bytes, file_count = total_bytes + added_bytes[path], new_file_count
            entries[path] = changed[path].entry
    return entries


def _find_conflicting_paths(
    changed: Mapping[str, FileState], input_states: Mapping[str, FileState]
) -> Iterator[str]:
    """Yield each path that can be stored only after an input file is deleted."""
    input_directories = {parent for path in input_states for parent in _iter_parents(path)}
    input_files = {path for path, state in input_states.items() if state.entry.kind != "directory"}
    for path, state in changed.items():
        conflicting_paths = input_files if state.entry.kind == "directory" else input_directories
        if path in conflicting_paths or not input_files.isdisjoint(_iter_parents(path)):
            yield path


def _iter_parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _describe_rejections(rejection_reasons: Mapping[str, str], deleted_paths: list[str]) -> list[str]:
    paths_by_reason: dict[str, list[str]] = {}
    for path, reason in rejection_reasons.items():
        paths_by_reason.setdefault(reason, []).append(path)
    notices = [
        f"[Not kept, because {reason}: {format_paths(paths)}.]"
        for reason, paths in sorted(paths_by_reason.items())
    ]
    if deleted_paths:
        notices.append(f"[So that nothing is lost, these were not deleted: {format_paths(deleted_paths)}.]")
    return [*notices, "[All other changes were kept. Put scratch files in $TMPDIR.]"]
