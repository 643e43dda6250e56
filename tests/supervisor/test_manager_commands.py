"""The commands, each against a real daemon."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import venv
from pathlib import Path
from textwrap import dedent

import pytest
from manager_tools import EXAMPLES, SERVER
from waiting import is_alive, wait_until_gone

import pynodeloop
from benchmarks.visitors import Visitors, connect, wait_for
from pynodeloop.supervisor.cpus import usable_cpus

IDLE = "import pynodeloop; pynodeloop.set_interval(id, 1000, 0)\n"
REPORT = """
import json, os, sys
names = ("NODE_APP_INSTANCE", "INSTANCE_ID", "COLOUR", "MODE")
print(json.dumps([sys.argv[1:], os.getcwd(), {name: os.environ.get(name) for name in names}]))
"""


def reports(pm, name):
    return [json.loads(line) for line in pm.log(f"{name}-out").splitlines()]


def test_example_has_a_worker_for_each_core_and_replaces_one_that_dies(pm):
    pm("start", EXAMPLES / "server.py", "-i", "0")
    first = pm.pids()
    assert len(first) == usable_cpus()
    with Visitors(pm.port, 2 * len(first)) as visitors:
        assert visitors.wait_for_workers(len(first)) == set(first)
        os.kill(first[0], signal.SIGKILL)
        [new] = visitors.wait_for_workers(1, besides=first)
    assert pm.pids() == [new, *first[1:]]
    assert pm.rows()[0]["pm2_env"]["restart_time"] == 1
    pm("delete", "server")
    assert pm.rows() == []
    assert not any(map(is_alive, [new, *first]))
    with pytest.raises(ConnectionRefusedError):
        pm.answer()


def test_an_apps_life(pm):
    pm.write("app.py", REPORT + SERVER)
    table = pm("start", "app.py", "--name", "web", "--", "-i", "two words", env={"COLOUR": "red"})
    [first] = pm.pids()
    assert table.splitlines()[1].split()[:5] == ["0", "web", "0", str(first), "online"]
    assert f"127.0.0.1:{pm.port}" in pm("describe", "web")
    pm("scale", "web", "+2")
    pm("scale", "0", "2")
    assert pm("pid", "web").split() == list(map(str, [first, pm.pids()[1]]))
    pm("stop", "app.py")
    assert pm.statuses() == [("web", "stopped")] * 2
    pm("start", "web", env={"COLOUR": "green"})
    pm("restart", "all", "--update-env", env={"COLOUR": "blue"})
    assert pm.answer() in pm.pids()
    seen = reports(pm, "web")
    assert seen[0][:2] == [["-i", "two words"], str(pm.directory)]
    assert [env["COLOUR"] for _, _, env in seen] == ["red"] * 5 + ["blue"] * 2
    assert sorted(env["NODE_APP_INSTANCE"] for _, _, env in seen[:3]) == ["0", "1", "2"]


def test_an_ecosystem_file_is_started_reloaded_and_deleted(pm):
    pm.write("site/app.py", REPORT + SERVER)
    pm.write("site/job.py", IDLE)
    text = """
        apps:
          - {name: web, script: app.py, args: a b, instance_var: INSTANCE_ID, instances: %d,
             env: {COLOUR: %s, MODE: test}, env_production: {MODE: live}}
          - {script: job.py}
    """
    file = pm.write("site/apps.yml", text % (1, "red"))
    pm("start", file, "--env", "production", "--only", "web")
    variables = {"NODE_APP_INSTANCE": "0", "INSTANCE_ID": "0", "COLOUR": "red", "MODE": "live"}
    assert reports(pm, "web") == [[["a", "b"], str(file.parent), variables]]
    pm.write("site/apps.yml", text % (2, "blue"))
    pm("reload", file)
    assert pm.statuses() == [("web", "online"), ("web", "online"), ("job", "online")]
    assert [env["COLOUR"] for _, _, env in reports(pm, "web")] == ["red", "blue", "blue"]
    (file.parent / "job.py").unlink()
    pm("delete", file)
    assert pm.rows() == []


def test_bad_input_gets_one_line_and_changes_nothing(pm):
    pm("start", "server.py")
    pm.write("job.py", IDLE)
    pm.write("typo.json", '[{"script": "job.py"},\n{"script": "job.py",\n"instance": 2}]')
    pm.write("clash.json", '[{"script": "job.py"}, {"script": "server.py", "name": "twin"}]')
    before = pm.pids()
    complaints = {
        "start missing.py": "missing.py' does not exist",
        "start .": "is a directory",
        "start missing.yml": "missing.yml: No such file",
        "start server.py": "already an app server",
        "start server.py --name twin": str(pm.port),
        "start clash.json": str(pm.port),
        "start typo.json": "typo.json:3: there is no option 'instance'; did you mean 'instances'?",
        "start job.py -i many": "instances must be",
        "start job.py --name ../x": "name must be",
        "start job.py --port 1": "'--port' is no option",
        "start job.py -o server.py/log": "job cannot log to",
        "stop server nobody": "no app 'nobody'",
        "scale server -1": "not 0",
        "scale server 0": "use max for every CPU",
        "resurrect": "nothing has been saved",
    }
    for command, cause in complaints.items():
        [line] = pm.refuses(*command.split()).splitlines()
        assert cause in line
    assert pm.pids() == before == [pm.answer()]


def test_pm2s_lesser_flags(pm):
    assert pm("start", "server.py", "--interpreter-args", "-O", "-s", "--", "-s") == ""
    [row] = json.loads(pm("jlist", "-s", "--no-color"))
    assert (row["pm2_env"]["interpreter_args"], row["pm2_env"]["args"]) == (["-O"], ["-s"])


def test_looking_starts_no_daemon(pm):
    assert pm.rows() == []
    assert pm("kill") == "No daemon is running\n"
    assert "no app 'web'" in pm.refuses("reload", "web")
    assert "--force" in pm.refuses("save")
    assert not pm.home.exists()


def test_commands_at_once_start_one_daemon_over_stale_files(pm):
    pm.write("job.py", IDLE)
    pm.home.mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as stale, subprocess.Popen(["cat"], stdin=-1) as stranger:
        stale.bind(str(pm.home / "daemon.sock"))
        (pm.home / "daemon.pid").write_text(str(stranger.pid))
        assert pm("kill") == "No daemon is running\n"
        commands = [pm.spawn("start", "job.py", "--name", name) for name in "abc"]
        assert [command.wait() for command in commands] == [0, 0, 0]
        assert sorted(pm.statuses()) == [(name, "online") for name in "abc"]
        assert sum("pynodeloop.supervisor" in p.info["cmdline"] for p in pm.processes()) == 1
        pm("kill")
        assert stranger.poll() is None


@pytest.mark.parametrize("home", ["h", pytest.param("long" * 40, marks=pytest.mark.linux_only)])
def test_only_the_owner_reaches_the_files_however_long_their_path(make_manager, home):
    pm = make_manager(home)
    pm("start", "server.py", umask=0)
    pm("save")
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode) for path in [pm.home, *pm.home.rglob("*")]
    }
    assert {"daemon.sock", "saved.json", "server-out.log"} <= set(modes)
    assert set(modes.values()) == {0o600, 0o700}
    pm.home.chmod(0o777)
    assert "others can write" in pm.refuses("list")
    pm.home.chmod(0o700)


@pytest.mark.linux_only
def test_a_killed_daemons_workers_drain_and_resurrect_brings_them_back(pm):
    slow = """
        import os, pynodeloop as node
        from pynodeloop import http

        async def answer(req, res):
            parent = os.getppid()
            print("asked")
            while req.url == "/slow" and os.getppid() == parent:
                await node.sleep(10)
            await node.sleep(100)
            print("nobody reads this any more" * 100_000)
            res.end(str(os.getpid()))

        http.create_server(answer).listen(os.environ["PORT"])
    """
    pm.write("web.py", slow)
    pm.write("job.py", IDLE)
    pm("start", "web.py")
    pm("start", "sleep 600", "--name", "plain")
    pm("start", "job.py")
    pm("stop", "job")
    pm("save")
    web, plain, _ = pm.pids()
    connection = connect(pm.port)
    connection.request("GET", "/slow")
    pm.wait_for_log("web-out", "asked")
    os.kill(pm.daemon_pid(), signal.SIGKILL)
    assert connection.getresponse().read() == b"%d" % web
    connection.close()
    wait_until_gone(web, plain)
    pm("resurrect")
    assert pm.statuses() == [("web", "online"), ("plain", "online"), ("job", "stopped")]
    assert pm.answer() == pm.pids()[0]


def test_a_saved_list_of_format_1_is_resurrected(pm):
    text = Path(__file__).with_name("saved-format-1.json").read_text()
    text = text.replace("/srv/site/.venv/bin/python", sys.executable)
    text = text.replace("/srv/site", str(pm.directory)).replace('"8000"', f'"{pm.port}"')
    pm.home.mkdir(0o700)
    (pm.home / "saved.json").write_text(text)
    pm("resurrect")
    assert pm.statuses() == [("web", "online"), ("web", "online"), ("mailer", "stopped")]
    assert pm.answer() in pm.pids()
    assert pm.rows()[0]["pm2_env"]["max_memory_restart"] == 300 * 2**20
    pm("delete", "all")
    assert "--force" in pm.refuses("save")
    assert (pm.home / "saved.json").read_text() == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2}', "format 2, which needs a later pynodeloop"),
        ('{"format": 1,\n"apps": [', "saved.json:2:"),
        ('{"format": 1, "apps": [{"stopped": false}]}', "is damaged"),
    ],
)
def test_a_saved_list_that_cannot_be_read_is_named(pm, text, cause):
    pm.home.mkdir(0o700)
    (pm.home / "saved.json").write_text(text)
    [line] = pm.refuses("resurrect").splitlines()
    assert cause in line


def test_apps_run_on_their_own_virtual_environments(pm):
    pm.write("app.py", "import only_here, sys, time; print(sys.prefix); time.sleep(600)")
    for name in ("with", "without"):
        venv.create(pm.directory / name, symlinks=True)
        [packages] = (pm.directory / name).glob("lib/*/site-packages")
        (packages / "only_here.py").touch()
        if name == "with":
            (packages / "project.pth").write_text(str(Path(pynodeloop.__file__).parent.parent))
        interpreter = f"{name}/bin/python"
        pm("start", "app.py", "-n", name, "--interpreter", interpreter, "--listen-timeout", 1)
        pm.wait_for_log(f"{name}-out", f"{pm.directory / name}\n")
    assert [row["pm2_env"]["kind"] for row in pm.rows()] == ["script", "program"]


def test_stop_ends_grandchildren_and_a_worker_that_will_not_go(pm):
    app = """
        import signal, subprocess
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for detached in (False, True):
            print(subprocess.Popen(["sleep", "600"], start_new_session=detached).pid)
    """
    pm.write("app.py", dedent(app) + SERVER)
    pm("start", "app.py", "--kill-timeout", 100)
    pids = [*pm.pids(), *map(int, pm.log("app-out").split())]
    assert list(map(is_alive, pids)) == [True] * 3
    pm("stop", "app")
    wait_until_gone(*pids)


@pytest.mark.limit("process manager: short-lived restarts in a row")
def test_a_crash_loop_slows_down_and_ends_as_errored(pm):
    app = """
        import sys, time, pynodeloop
        print(time.monotonic())
        pynodeloop.set_timeout(sys.exit, 100, "the database is away")
    """
    pm.write("app.py", dedent(app) + SERVER)
    pm("start", "app.py", "--max-restarts", 4)
    wait_for(lambda: len(pm.log("app-out").split()) == 5, "five starts")
    wait_for(lambda: pm.statuses() == [("app", "errored")], "errored")
    starts = list(map(float, pm.log("app-out").split()))
    assert len(starts) == 5
    for index, delay in enumerate([0, 0.1, 0.2, 0.4]):
        assert starts[index + 1] - starts[index] >= 0.1 + delay
    assert "the database is away" in pm("describe", "app")


@pytest.mark.parametrize("flags", ["--no-autorestart", "--stop-exit-codes 0"])
def test_a_job_can_be_left_finished(pm, flags):
    pm.write("job.py", "print('done')")
    pm("start", "job.py", *flags.split())
    wait_for(lambda: pm.statuses() == [("job", "stopped")], "stopped")
    assert pm.log("job-out") == "done\n"


@pytest.mark.limit("process manager: a worker's answer to monit")
def test_monit_shows_each_loops_load(pm):
    pm("start", "server.py")
    with Visitors(pm.port, 2):
        headings, row = pm("monit").splitlines()
    assert int(row[headings.index("req/s") :].split()[0]) > 0
    os.kill(pid := pm.answer(), signal.SIGSTOP)
    assert "blocked" in pm("monit", "server")
    os.kill(pid, signal.SIGCONT)
