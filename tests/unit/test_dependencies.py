"""Every package that the project imports is one that it declares."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = next(path for path in Path(__file__).parents if (path / "pyproject.toml").exists())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
OWN_PACKAGES = {"agents", "bot", "sidethread", "tests", "benchmarks"}


def list_imported_packages(directories):
    paths = [path for directory in directories for path in (ROOT / directory).rglob("*.py")]
    names = set()
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import):
            names.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module.partition(".")[0])
    return names - OWN_PACKAGES - sys.stdlib_module_names


@pytest.mark.slow
@pytest.mark.parametrize(
    ("directories", "requirements"),
    [
        (["agents", "bot", "sidethread"], PROJECT["dependencies"] + EXTRAS["otel"] + EXTRAS["test"]),
        (["tests"], PROJECT["dependencies"] + EXTRAS["dev"] + EXTRAS["data"] + EXTRAS["otel"]),
    ],
    ids=["source", "tests"],
)
def test_each_imported_package_is_declared(directories, requirements):
    declared = {canonicalize_name(Requirement(requirement).name) for requirement in requirements}
    distributions = packages_distributions()
    undeclared = {
        name
        for name in list_imported_packages(directories)
        if declared.isdisjoint(map(canonicalize_name, distributions.get(name, ())))
    }
    assert undeclared == set()
