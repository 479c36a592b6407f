"""The file system and environment of a command in bubblewrap."""

import os
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from agents.sandbox.guest.bubblewrap_main import WRITABLE_DIRECTORIES

NOBODY_ID = 65534  # both uid and gid
SYSTEM_PATHS = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/os-release",
)
HIDDEN_SYSTEM_PATHS = ("/usr/etc", "/usr/local/etc", "/usr/src")
PYTHON_PREFIX_ENTRIES = ("bin", "lib", "lib64", "pyvenv.cfg")

# Generated, because the host's copies list its users and may contain credentials.
ETC_FILES = {
    "/etc/passwd": f"sandbox:x:{NOBODY_ID}:{NOBODY_ID}::/tmp:/bin/sh\n",
    "/etc/group": f"sandbox:x:{NOBODY_ID}:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
    "/etc/fonts/fonts.conf": "<fontconfig><dir>/usr/share/fonts</dir><cachedir>/tmp</cachedir></fontconfig>",
    "/etc/gitconfig": (
        "[user]\nname = Sidethread\nemail = sidethread@localhost\n"
        "[init]\ndefaultBranch = main\ntemplateDir =\n"
        "[safe]\ndirectory = *\n"
    ),
}


class BindMount(NamedTuple):
    """A host directory that a command sees at `target`. Its files are not part of the `Workspace`."""

    source: Path
    target: Path
    is_writable: bool = False


def build_environment() -> dict[str, str]:
    environment = {
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
        "HOME": "/tmp",
        "TMPDIR": "/tmp",
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "OPENBLAS_NUM_THREADS": "1",  # numpy's thread and buffer for each core count against the limits
    }
    if site.ENABLE_USER_SITE:
        environment["PYTHONUSERBASE"] = site.getuserbase()
    return environment


def build_mount_options(hidden_paths: Iterable[Path], max_disk_bytes: int) -> tuple[list[str], list[str]]:
    """Return bubblewrap's mount options, and the directories to remount read-only after all others."""
    options = ["--proc", "/proc", "--dev", "/dev"]
    for directory in WRITABLE_DIRECTORIES:
        options += ["--size", str(max_disk_bytes), "--perms", "1777", "--tmpfs", str(directory)]

    visibility = _compute_visibility(hidden_paths)
    read_only_paths = ["/", "/dev"]
    for path, is_visible in sorted(visibility.items()):
        if is_visible == _is_parent_visible(path, visibility):
            continue
        if is_visible:
            options += [*build_parent_directory_options(path), "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            options += ["--tmpfs", str(path)]
            read_only_paths.append(str(path))
        else:
            options += ["--ro-bind", os.devnull, str(path)]
    for link in _iter_interpreter_symlinks():
        if not _is_parent_visible(link, visibility):
            options += [*build_parent_directory_options(link), "--symlink", str(link.resolve()), str(link)]
    return options, read_only_paths


def build_bind_options(bind_mounts: Iterable[BindMount]) -> list[str]:
    options = []
    for source, target, is_writable in bind_mounts:
        options += build_parent_directory_options(target)
        options += ["--bind" if is_writable else "--ro-bind", str(source), str(target)]
    return options


def build_parent_directory_options(path: Path) -> list[str]:
    """Return options that create the parents of `path`. By default only root could access them."""
    options = []
    for directory in reversed(path.parents[:-1]):
        options += ["--perms", "0777", "--dir", str(directory)]
    return options


def _compute_visibility(hidden_paths: Iterable[Path]) -> dict[Path, bool]:
    """Map each mount point to whether the command can see it."""
    visible_paths = {path for path in (*map(Path, SYSTEM_PATHS), *_iter_python_paths()) if path.exists()}
    # Mounts nest: a hidden /usr/src/app is under the visible /usr, and contains a visible venv.
    visibility = dict.fromkeys(visible_paths, True)
    for hidden_path in _resolve_hidden_paths(hidden_paths):
        for path in visible_paths:
            if path.resolve() in hidden_path.parents:
                visibility.setdefault(path / hidden_path.relative_to(path.resolve()), False)
    return visibility


def _is_parent_visible(path: Path, visibility: dict[Path, bool]) -> bool:
    return next((visibility[parent] for parent in path.parents if parent in visibility), False)


def _iter_python_paths() -> Iterator[Path]:
    """Yield entries of each prefix, never the prefix itself: it may be the project or a home directory."""
    for prefix in (Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve()):
        yield from (prefix / entry for entry in PYTHON_PREFIX_ENTRIES)
    if site.ENABLE_USER_SITE:
        yield Path(site.getusersitepackages())


def _iter_interpreter_symlinks() -> Iterator[Path]:
    path = Path(sys.executable)
    while path.is_symlink():
        yield path
        path = Path(os.path.normpath(path.parent / path.readlink()))


def _resolve_hidden_paths(extra_paths: Iterable[Path]) -> set[Path]:
    data_directory = os.environ.get("DATA_DIR", ".sidethread")
    home_directory = os.environ.get("HOME", ".")
    default_paths = map(Path, (".", ".env", data_directory, home_directory, *HIDDEN_SYSTEM_PATHS))
    return {path.resolve() for path in (*default_paths, *extra_paths) if os.access(path, os.F_OK)}
