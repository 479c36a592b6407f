"""A directory that the host and commands share. `test_hosts.py` reruns this module as a non-root user."""

from pathlib import Path

import pytest

from agents.core.errors import PermissionDeniedError
from agents.repositories.disk_guard import DiskUsage
from agents.repositories.work_tree import WorkTree, assign_to_sandbox_user, remove_path
from agents.sandbox import BindMount, BubblewrapSandbox
from tests.contract.sandbox.commands import run_in_sandbox

MIB = 2**20


@pytest.fixture
def tree(tmp_path):
    root = tmp_path.resolve() / "copy"
    root.mkdir()
    assign_to_sandbox_user(root)
    return WorkTree(root)


async def run_command(tree, command):
    mount = BindMount(tree.root, Path("/workspace/shop"), is_writable=True)
    result = await run_in_sandbox(
        BubblewrapSandbox().copy_with_mounts([mount]), f"cd shop && {command}", {}, 30
    )
    assert result.exit_code == 0, result.output


async def test_host_edits_measures_and_deletes_whatever_a_command_leaves(tree):
    with tree.create_file("src/a.txt", is_executable=False) as file:
        file.write(b"host\n")
    await run_command(
        tree,
        "echo command >> src/a.txt && mkdir -p src/locked/inner && "
        "head -c 1M /dev/zero > src/locked/inner/big && chmod 0 src/locked",
    )
    assert (tree.root / "src/a.txt").read_text() == "host\ncommand\n"

    usage = DiskUsage(tree)
    usage.add_growth(MIB)
    usage.measure_size()
    assert usage.size_bytes >= MIB

    remove_path(tree.root)
    assert not tree.root.exists()


@pytest.mark.parametrize(
    "target",
    ["{host}/marker", "{host}/missing", "{host}/marker/child", "../marker/child", "{host}/copy", "../copy"],
)
def test_symlink_out_of_the_tree_gets_one_error_whatever_the_host_has(tree, target):
    (tree.root.parent / "marker").touch()
    (tree.root / "link").symlink_to(target.format(host=tree.root.parent))
    with pytest.raises(PermissionDeniedError):
        tree.resolve_symlinks("link")


def test_symlinks_inside_the_tree_are_resolved(tree):
    (tree.root / "src/deep").mkdir(parents=True)
    for name, target in {"first": "src/deep", "src/deep/up": "..", "here": ".", "loop": "loop"}.items():
        (tree.root / name).symlink_to(target)
    assert tree.resolve_symlinks("here/first/up/new/a.txt") == "src/new/a.txt"
    with pytest.raises(OSError, match="symbolic links"):
        tree.resolve_symlinks("loop")
