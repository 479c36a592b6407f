"""Imports a project's modules, whose names may be those of Sidethread's own packages."""

import ast
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from agents.core.errors import ConfigurationError

_PACKAGE_NAMES = ("agents", "bot", "sidethread")
_INSTALL_DIRECTORY = Path(__file__).parents[2]
# The parent package of a project's file whose own module name is taken.
_PROJECT_PACKAGE_NAME = "_sidethread_project"


def import_project_file(path: Path, project_directory: Path) -> ModuleType:
    """Execute `path`. Raise `ConfigurationError` if it imports a name that Sidethread also defines."""
    project_directory = project_directory.resolve()
    path = path.parent.resolve() / path.name
    add_import_directory(project_directory)
    shared_names = _list_shared_package_names(project_directory)
    for name in shared_names:
        # The project's `agents/helpers.py` can then be imported as `agents.helpers`.
        if (directory := str(project_directory / name)) not in sys.modules[name].__path__:
            sys.modules[name].__path__.append(directory)
    relative_path = path.relative_to(
        project_directory if path.is_relative_to(project_directory) else path.parent
    )
    parts = relative_path.with_suffix("").parts
    if parts[0] in shared_names:
        package = sys.modules[_PROJECT_PACKAGE_NAME] = ModuleType(_PROJECT_PACKAGE_NAME)
        package.__path__ = [str(project_directory)]
        parts = (_PROJECT_PACKAGE_NAME, *parts)
    spec = importlib.util.spec_from_file_location(".".join(parts), path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with _check_for_name_clashes(project_directory, shared_names):
        spec.loader.exec_module(module)
    return module


def add_import_directory(directory: Path) -> None:
    for name in _PACKAGE_NAMES:
        importlib.import_module(name)  # now, or a directory of the same name would replace it
    if str(directory) not in sys.path:
        sys.path.insert(0, str(directory))


def list_imported_files(project_directory: Path) -> list[Path]:
    """Return the project's own files among the loaded modules."""
    modules = [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]
    return _select_project_files((vars(module).get("__file__") for module in modules), project_directory)


def unload_project_modules(project_directory: Path, changed_paths: Iterable[Path]) -> None:
    """Make the next import of each of the project's modules execute its current source."""
    own_directories = [_INSTALL_DIRECTORY / name for name in _PACKAGE_NAMES]
    file_names = {
        str(path)
        for path in list_imported_files(project_directory)
        if not any(map(path.is_relative_to, own_directories))
    }
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") in file_names:
            del sys.modules[name]
            # `from package import module` reads this attribute before it tries an import.
            package_name, _, attribute_name = name.rpartition(".")
            if getattr(package := sys.modules.get(package_name), attribute_name, None) is module:
                delattr(package, attribute_name)
    # Bytecode is validated by size and by mtime in seconds, which two quick saves can share.
    for path in changed_paths:
        if path.suffix == ".py":
            Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)
    importlib.invalidate_caches()


def _select_project_files(file_names: Iterable[str | None], project_directory: Path) -> list[Path]:
    prefix = f"{project_directory.resolve()}/"
    return [
        Path(name)
        for name in dict.fromkeys(file_names)
        if name and name.startswith(prefix) and name.endswith(".py") and "site-packages" not in name
    ]


def _list_shared_package_names(project_directory: Path) -> list[str]:
    if (project_directory / "sidethread" / "cli.py").is_file():
        return []  # the project is a checkout of Sidethread
    return [name for name in _PACKAGE_NAMES if _has_module(project_directory, name)]


def _has_module(directory: Path, name: str) -> bool:
    return (directory / name).is_dir() or (directory / f"{name}.py").is_file()


@contextmanager
def _check_for_name_clashes(project_directory: Path, shared_names: list[str]) -> Iterator[None]:
    """A clash fails with a misleading error or, worse, succeeds with Sidethread's object."""
    if not shared_names:
        yield
        return
    try:
        yield
    except Exception as error:
        file_names = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        _reject_clashing_imports(_select_project_files(file_names, project_directory), project_directory)
        raise
    _reject_clashing_imports(list_imported_files(project_directory), project_directory)


def _reject_clashing_imports(paths: list[Path], project_directory: Path) -> None:
    shared_names = _list_shared_package_names(project_directory)
    for path in paths:
        for line_number, package, member in _list_imported_members(path):
            if package not in shared_names:
                continue
            exported_names = getattr(sys.modules[package], "__all__", ())
            is_ours = member in exported_names or _has_module(_INSTALL_DIRECTORY / package, member)
            # If it is in neither directory, it is in the project's `__init__.py`, which Sidethread's hides.
            if is_ours == _has_module(project_directory / package, member):
                raise ConfigurationError(
                    f"the import of {package}.{member} in {path.relative_to(project_directory)}, line "
                    f"{line_number}, clashes with Sidethread's own package `{package}`. Rename the project's "
                    f"`{package}`, for example to `my_{package}`, and change the imports that refer to it."
                ) from None


def _list_imported_members(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the line number and the first two parts of each dotted name that `path` imports absolutely."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, *members = f"{prefix}{alias.name}".split(".")
                if members and members[0] != "*":
                    yield node.lineno, package, members[0]
