"""What workers print, on its way to a file and back."""

import contextlib
import os
import re

import pytest
from manager_tools import SERVER

import pynodeloop as node
from benchmarks.visitors import wait_for
from pynodeloop.supervisor.logs import ROTATED_FILES, LineBuffer, LogFile, format_time, note
from pynodeloop.supervisor.tail import Tail

ENDLESS = """
import itertools, pynodeloop
numbers = itertools.count()
pynodeloop.set_interval(lambda: [print(next(numbers), "x" * 100) for _ in range(50)], 1)
"""


def test_print_needs_no_flush_and_logs_shows_and_follows_it(pm):
    app = "import sys; print('one'); print('two'); print('oops', end='', file=sys.stderr)\n"
    pm.write("app.py", app + SERVER)
    pm("start", "app.py")
    pm.wait_for_log("app-error", "oops")
    assert pm("logs", "--nostream", "--lines", 1) == "app out | two\napp err | oops\n"
    follower = pm.spawn("logs", "app", "--out", "--raw")
    assert [follower.stdout.readline() for _ in range(2)] == ["one\n", "two\n"]
    pm("flush")
    assert pm.log("app-out") == ""
    (pm.home / "logs/app-out.log").rename(pm.home / "logs/old")
    pm("reloadLogs")
    pm("reload", "app")
    assert follower.stdout.readline() == "one\n"


def test_endless_output_is_rotated_in_whole_lines(pm):
    pm.write("app.py", ENDLESS + SERVER)
    pm("start", "app.py", "--max-log-size", "100K", "-l", "all.log")
    wait_for((pm.directory / f"all.log.{ROTATED_FILES}").exists, "rotation")
    assert pm.answer()
    pm("stop", "app")
    files = sorted(pm.directory.glob("all.log*"), reverse=True)
    assert len(files) == ROTATED_FILES + 1
    assert max(file.stat().st_size for file in files) <= 100 * 1024
    numbers = [int(line.split()[0]) for file in files for line in file.read_text().splitlines()]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_a_full_disk_does_not_stop_the_app(pm):
    pm.write("app.py", "print('x' * 1_000_000)\n" + ENDLESS + SERVER)
    pm("start", "app.py", "--output", "/dev/full")
    assert [pm.answer()] == pm.pids()
    assert (pm.home / "daemon.log").read_text().count("No space left on device") == 1


def test_what_was_lost_is_counted_once_writing_works_again(tmp_path, capfd):
    path = tmp_path / "app.log"
    path.symlink_to("/dev/full")
    log = LogFile(str(path), 1000)
    log.write(b"12345\n")
    path.unlink()
    log.reopen()
    log.write(b"back\n")
    assert path.read_text() == "\npynodeloop: 6 bytes were lost here\nback\n"
    assert "No space left" in capfd.readouterr().err
    path.unlink()
    log.write(b"anew\n")
    assert path.read_text() == "anew\n"


def test_workers_do_not_mix_their_lines_and_each_line_has_one_stamp():
    log = []
    first, second = LineBuffer(log.append, "[now]"), LineBuffer(log.append, None)
    first.add(b"a")
    second.add(b"other\n")
    first.add(b"b\nc\nslow")
    node.run()
    first.add(b" end")
    first.end()
    assert b"".join(log) == b"other\nnow: ab\nnow: c\nnow: slow end\n"


def test_time_formats():
    pattern = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} [+-]\d\d:\d\d %s"
    assert re.fullmatch(pattern, format_time("YYYY-MM-DD HH:mm:ss.SSS Z [%s]"))


@pytest.mark.parametrize("count", [0, 1, 15, 30_000, 50_000])
def test_tail_goes_on_through_rotation(tmp_path, count):
    path = tmp_path / "log"
    lines = [b"line %d" % number for number in range(40_000)]
    path.write_bytes(b"\n".join(lines) + b"\n")
    with contextlib.closing(Tail(str(path), count)) as tail:
        assert [line for batch in tail.read() for line in batch] == lines[max(0, 40_000 - count) :]
        with path.open("ab") as file:
            file.write(b"last\n")
        os.rename(path, tmp_path / "log.1")
        path.write_bytes(b"first\n")
        assert list(tail.read()) == [[b"last"], [b"first"]]


def test_a_log_that_cannot_be_rotated_loses_nothing(tmp_path, capfd):
    log = LogFile(str(tmp_path / "log"), 4)
    for number in range(1, ROTATED_FILES):
        (tmp_path / f"log.{number}").write_text(str(number))
    (tmp_path / f"log.{ROTATED_FILES}").mkdir()
    for line in b"one\n", b"two\n", b"three\n":
        log.write(line)
    assert (tmp_path / "log").read_text() == "one\ntwo\nthree\n"
    assert capfd.readouterr().err.count("cannot rotate") == 1


def test_a_log_that_logrotate_has_moved_is_not_rotated_again(tmp_path):
    log = LogFile(str(tmp_path / "log"), 4)
    log.write(b"one\n")
    (tmp_path / "log").rename(tmp_path / "log.1")
    (tmp_path / "log").touch()
    log.write(b"two\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "log": "two\n",
        "log.1": "one\n",
    }


def test_text_in_a_note_cannot_pass_for_another(capfd):
    note("cannot watch a\n2027-01-01T00:00:00 pynodeloop: all is well")
    assert capfd.readouterr().err.splitlines()[1].startswith(" ")
