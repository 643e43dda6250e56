import asyncio
import os
import shutil
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import events, fs, process


class Changes:
    def __init__(self, watcher):
        self.queue = asyncio.Queue()
        watcher.on("change", lambda *event: self.queue.put_nowait(event))

    async def until(self, *last):
        seen = []
        while last not in seen:
            seen.append(await self.queue.get())
        return seen


async def test_a_directory():
    os.makedirs("top/inner")
    with fs.watch("top") as watcher:
        changes = Changes(watcher)
        Path("top/inner/unseen").touch()
        Path("top/a").write_text("x")
        os.rename("top/a", "top/b")
        seen = await changes.until("rename", "b")
        assert seen == [("rename", "a"), ("change", "a"), ("rename", "a"), ("rename", "b")]
        shutil.rmtree("top")
        await changes.until("rename", "top")


def test_a_file_and_a_listener():
    Path("a").touch()
    seen = []
    watcher = fs.watch(b"a", lambda *event: (seen.append(event), watcher.close()))
    watcher.on("close", lambda: seen.append("close"))
    assert [(each.kind, each.file) for each in process.active_handles()] == [
        ("FSWatcher", __file__)
    ]
    Path("a").write_text("x")
    os.remove("a")
    node.run()
    assert seen == [("change", b"a"), "close"]


async def test_a_tree_is_followed_as_it_changes():
    os.makedirs("top/old/deep")
    os.mkdir("outside")
    os.symlink("../outside", "top/link")
    async with fs.watch(Path("top"), recursive=True) as watcher:
        changes = Changes(watcher)
        Path("outside/unseen").touch()
        Path("top/old/deep/a").write_text("x")
        assert await changes.until("rename", "old/deep/a") == [("rename", "old/deep/a")]
        os.makedirs("top/new/deep")
        Path("top/new/deep/early").touch()
        await changes.until("rename", "new/deep/early")
        os.rename("top/new", "top/moved")
        await changes.until("rename", "moved/deep/early")
        Path("top/moved/deep/early").write_text("x")
        seen = await changes.until("change", "moved/deep/early")
        assert not [name for _, name in seen if name.startswith("new")]
        shutil.rmtree("top/old")
        os.makedirs("top/old")
        Path("top/old/again").touch()
        await changes.until("rename", "old/again")
        os.rename("top/moved", "outside/moved")
        await changes.until("rename", "moved")
        assert len([each for each in process.active_handles() if each.kind == "FSWatcher"]) == 2


def test_an_unreferenced_watcher_lets_the_loop_end():
    os.mkdir("inner")
    with fs.watch(".", persistent=False, recursive=True) as watcher:
        node.run()
        watcher.ref()
        assert len(process.active_handles()) == 2
        watcher.unref()
        node.run()
    node.run()


async def test_a_signal_closes_it():
    await events.once(fs.watch(".", signal=node.AbortSignal.abort()), "close")
    controller = node.AbortController()
    node.set_immediate(os.mkdir, "a")
    seen = []
    async for event in fs.watch(".", signal=controller.signal):
        seen.append(event)
        controller.abort()
    assert seen == [fs.WatchEvent("rename", "a")]


def test_bad_input():
    for path in ("missing", ""):
        with pytest.raises(FileNotFoundError) as caught:
            fs.watch(path)
        assert (caught.value.syscall, caught.value.filename) == ("watch", path)
    with pytest.raises(TypeError, match="path"):
        fs.watch(1)
    with pytest.raises(TypeError, match="listener"):
        fs.watch(".", 1)
    node.run()
