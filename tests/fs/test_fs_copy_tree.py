import os
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import fs


@pytest.fixture(autouse=True)
def tree(in_empty_directory):
    Path("a/sub").mkdir(parents=True)
    Path("a/sub/file").write_text("new")
    Path("a/link").symlink_to("sub/file")
    os.utime("a/sub/file", (1000, 2000))
    os.chmod("a/sub", 0o750)


async def test_a_tree_is_copied_with_its_modes_and_links():
    await fs.cp("a", Path("deep/b"), recursive=True, preserve_timestamps=True)
    assert os.stat("deep/b/sub").st_mode & 0o777 == 0o750
    assert os.stat("deep/b/sub/file").st_mtime == 2000
    assert Path("deep/b/sub/file").read_text() == "new"
    assert os.readlink("deep/b/link") == os.path.realpath("a/sub/file")
    await fs.cp("a", "deep/b", recursive=True, verbatim_symlinks=True)
    assert os.readlink("deep/b/link") == "sub/file"
    await fs.cp("a", "c", recursive=True, dereference=True)
    assert (Path("c/link").is_symlink(), Path("c/link").read_text()) == (False, "new")


async def test_force_and_filter():
    async def is_wanted(src, dest):
        return src != "a/sub"

    Path("old").write_text("old")
    await fs.cp("a/sub/file", "old", force=False)
    assert Path("old").read_text() == "old"
    await fs.cp("a/sub/file", "old")
    assert Path("old").read_text() == "new"
    await fs.cp("a", "b", recursive=True, filter=is_wanted)
    assert os.listdir("b") == ["link"]


@pytest.mark.parametrize(
    ("src", "dest", "options", "code"),
    [
        ("a", "b", {"recursive": False}, "ERR_FS_EISDIR"),
        ("a", "./a", {}, "ERR_FS_CP_EINVAL"),
        ("a", "alias/x/y", {}, "ERR_FS_CP_EINVAL"),
        ("a/sub", "a/link", {}, "ERR_FS_CP_DIR_TO_NON_DIR"),
        ("a/sub/file", "a", {}, "ERR_FS_CP_NON_DIR_TO_DIR"),
        ("a/sub/file", "a/link", {"force": False, "error_on_exist": True}, "ERR_FS_CP_EEXIST"),
        ("a/link", "a/sub/file", {}, "EEXIST"),
        ("/dev/zero", "b", {}, "ERR_FS_CP_UNKNOWN"),
        ("missing", "b", {}, "ENOENT"),
    ],
)
async def test_a_refusal_changes_nothing(src, dest, options, code):
    Path("alias").symlink_to("a/sub")
    before = sorted(Path().rglob("*"))
    with pytest.raises(OSError, match=dest if src != "missing" else src) as caught:
        await fs.cp(src, dest, **{"recursive": True, **options})
    assert caught.value.code == code
    assert (sorted(Path().rglob("*")), Path("a/sub/file").read_text()) == (before, "new")


def test_callbacks_and_bad_arguments():
    seen = []

    async def start():
        fs.cp("a", "b", seen.append, recursive=True)

    node.run(start())
    fs.cp("missing", "c", seen.append)
    node.run()
    assert (seen[0], seen[1].code, Path("b/sub/file").read_text()) == (None, "ENOENT", "new")
    with pytest.raises(TypeError, match="no option 'deep'"):
        fs.cp("a", "b", deep=True)
    with pytest.raises(TypeError, match="dest must be"):
        fs.cp("a", 1)
