"""Ecosystem files, the count of CPUs and what `--watch` heeds. None of these needs a daemon."""

import os

import pytest
from manager_tools import EXAMPLES

import pynodeloop as node
from pynodeloop.supervisor import Refusal, cpus, spec
from pynodeloop.supervisor.ecosystem import Ecosystem
from pynodeloop.supervisor.watch import Watcher

SAME = {
    "apps.json": """{"apps": [{ // the "only" one
\t/* as PM2
\t   allows */ "instance_var": "//,]",
\t"script": "app.py", "args": "-x 'a b'", "instances": "max", "kill_timeout": 5000,
\t"max_memory_restart": "1G", "watch": true,
\t"env": {"VERSION": 1.10, "COUNTRY": "NO", "DEBUG": true, "CITY": "Tromsø",}},]}""",
    "apps.yaml": """
base: &base {instances: 0, kill_timeout: 1}
apps:
  - <<: *base
    script: app.py
    args: [-x, a b]
    kill_timeout: 5s
    max_memory_restart: 1024 MB
    Watch: Yes
    env: {VERSION: 1.10, COUNTRY: NO, DEBUG: true, CITY: Tromsø}
""",
    "apps.TOML": """
[[apps]]
script = "app.py"
args = ["-x", "a b"]
instances = 0
kill-timeout = "5s"
max_memory_restart = 1073741824
watch = ["."]
env = {VERSION = 1.10, COUNTRY = "NO", DEBUG = true, CITY = "Tromsø"}
""",
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").touch()

    def read(name, text, encoding="utf-8", newline="\n"):
        (tmp_path / name).write_text(text, encoding, newline=newline)
        return Ecosystem(name).specs({}, None)

    return read


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize("saved_as", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_format_gives_the_same_app(read, name, saved_as):
    [app] = read(name, SAME[name], *saved_as)
    assert (app.name, app.args, app.instances, app.watch) == ("app", ["-x", "a b"], 0, ["."])
    assert (app.kill_timeout, app.max_memory_restart) == (5000, 2**30)
    assert app.env == {"VERSION": "1.10", "COUNTRY": "NO", "DEBUG": "true", "CITY": "Tromsø"}


def test_a_name_is_the_same_however_its_accents_are_encoded(read):
    apps = read("a.yml", "- {script: app.py, name: cafe\u0301}\n- {script: app.py, name: सेवा}")
    assert [app.name for app in apps] == ["caf\u00e9", "सेवा"]


def test_the_example():
    file = Ecosystem(str(EXAMPLES / "deploy/ecosystem.config.yaml"))
    [app] = file.specs({"instances": 3}, "production")
    assert (app.script, app.instances) == (str(EXAMPLES / "server.py"), 3)
    assert app.env == {"PORT": "3000", "PYNODELOOP_HOST": "0.0.0.0"}
    with pytest.raises(Refusal, match="no app has env_prod"):
        file.specs({}, "prod")


MERGES = "a0: &a0 {cwd: nowhere}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)
)
MISTAKES = [
    ("a.json", '{"apps": [\n{"script": "app.py"\n"name": "x"}]}', "a.json:3: Expecting ','"),
    ("a.json", '{"script": "app.py",\n"name": "a",\n"name": "b"}', "a.json:3: 'name' is given"),
    ("a.json", '[{"script": "app.py", "env": {"time": 1}},\n{"time": 7}]', "a.json:2: time must"),
    ("a.json", "[" * 100_000, "a.json: it is nested too deeply"),
    ("a.json", " " * 2**21, "a.json: an ecosystem file may hold 1 MiB"),
    ("a.yml", "", "a.yml:1: it lists no apps"),
    ("a.yml", "apps:\n- script: app.py\n\tname: x", "a.yml:3: while scanning"),
    ("a.yml", "# script\n- script: app.py\n- name: b\n  script: no.py", "a.yml:4: '"),
    ("a.yml", "- script: app.py\n\n- name: b", "a.yml:3: this app has no script"),
    ("a.yml", "- script: app.py\n- script: app.py", "a.yml:2: two apps are named app"),
    ("a.yml", "script: app.py\ncwd: a\ncwd: b", "a.yml:3: 'cwd' is given twice"),
    ("a.yml", "script: app.py\nmax_memory_restart: 300", "a.yml:2: max_memory_restart must"),
    ("a.yml", "script: app.py\nenv: {A: [secret]}", "a.yml:2: env must"),
    ("a.yml", "script: !!python/name:os.getpid ''", "a.yml:1: could not determine"),
    ("a.yml", MERGES + "apps: {<<: *a60, script: app.py}", "a.yml:1: there"),
    ("a.toml", '[[apps]]\nscript = app.py\n', "a.toml:2: Invalid value"),
    ("a.toml", '[[apps]]\nscript = "app.py"\n[apps.envs]\nA = 1', "a.toml:3: there is no option"),
    ("a.toml", 'script = "app.py"\ninterpreter = "no-such"', "a.toml:2: there is no interpreter"),
    ("ecosystem.config.js", "", "ecosystem.config.js: JavaScript is not run"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "text", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_named_with_its_line(read, name, text, message):
    with pytest.raises(Refusal) as refusal:
        read(name, text)
    [line] = str(refusal.value).splitlines()
    assert line.startswith(message)
    assert "secret" not in line


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "9900000 100000"}, 8),
        ("3:cpu,cpuacct:/unseen", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 8),
    ],
)
@pytest.mark.linux_only
def test_cpus_are_limited_by_affinity_and_quota(tmp_path, monkeypatch, membership, files, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    files = {**files, "cpu,cpuacct/cpu.cfs_period_us": "100000"}
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpus.usable_cpus(tmp_path) == count
    assert cpus.worker_count(-99) == 1


def test_watching_passes_over_what_is_not_the_apps_code(tmp_path):
    ignored = ["venv/pyvenv.cfg", "venv/lib/a.py", ".git/index", "src/__pycache__/a.pyc", "app.db"]
    ignored += ["src/.a.py.swp", "uploads/a/b.py", "out.txt", "out.txt.1"]
    for name in [*ignored, "app.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    given = {
        "watch": ["."],
        "ignore_watch": ["./uploads/"],
        "watch_delay": 20,
        "out_file": "out.txt",
    }
    app = spec.build({"script": "app.py", **given}, str(tmp_path))

    async def main():
        watcher = Watcher(app, lambda path: change.resolve(path))
        for code in ["src/new", "src/new/a.py"]:
            change = node.Promise.with_resolvers()
            (tmp_path / code).touch() if code.endswith(".py") else (tmp_path / code).mkdir()
            for name in ignored:  # the last change that counts is the one reported
                (tmp_path / name).write_text("x")
            assert await change.promise == str(tmp_path / code)
        watcher.close()

    node.run(main())
