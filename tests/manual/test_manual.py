"""The manual is true: its programs run, its commands exist, and its links lead somewhere."""

import contextlib
import re
import shlex
import sys

import pytest
from manual_pages import FENCE, HEADING, PAGES, PORTS, ROOT, Reader, blocks_of, exchanges
from programs import COMMAND, Terminal

from pynodeloop import cli
from scripts.reference import anchor

RUN = ("python", "console")
SHOWN = ("text", "pycon", "sh", "", "yaml", "ini", "dockerfile", "nginx")


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def sources(page, *languages):
    return [block.source for block in blocks_of(page.read_text()) if block.language in languages]


def strangers(source):
    """The addresses in some code that are not a port of the page's own, on loopback."""
    hosts = re.findall(r"\b(?:https?|wss?)://([^/:\s\"']+)", re.sub(r"# .*|URL\(.*", "", source))
    ports = re.findall(r"(?:(?:localhost|127\.0\.0\.1):|listen\(|connect\(|port[= ])(\d+)", source)
    return {*hosts} - {"localhost", "127.0.0.1"} | {*ports} - {"0", *PORTS}


@pytest.mark.timeout(300)
@for_each([page for page in PAGES if sources(page, *RUN)])
def test_the_code_does_what_the_page_shows(page, tmp_path):
    assert strangers("".join(sources(page, *RUN))) == set()
    with Reader(page.read_text(), tmp_path) as reader:
        reader.follow()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nprint(1)\n```\n```text\n2\n```", "the page shows"),
        ("```python\n1 / 0\n```", "ZeroDivisionError"),
        ("```console\n$ echo 1\n2\n```", "the page shows"),
        ("```console\n$ false\n```", "false"),
        ("```python\nfrom pynodeloop import net\nnet.create_server().listen(3000)\n```", "asks it"),
    ],
)
def test_a_wrong_page_fails(text, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint), Reader(text, tmp_path) as reader:
        reader.follow()


def test_addresses_that_are_not_the_pages_own_are_noticed():
    code = 'fetch("https://example.com/"); net.connect(5432); fetch("http://localhost:3000/")'
    assert strangers(code) == {"example.com", "5432"}


@for_each([page for page in PAGES if sources(page, "pycon")])
def test_the_repl_answers_as_shown(page):
    for source in sources(page, "pycon"):
        assert strangers(source) == set()
        with Terminal(COMMAND, PYNODELOOP_REPL_HISTORY="") as terminal:
            terminal.expect(">>> ")
            for entry, shown in exchanges(source, ">>>"):
                terminal.type(entry + "\n")
                terminal.expect("\n")
                assert re.sub(r"\x1b\[[?\d]+[hl]\r?", "", terminal.expect(">>> ")) == shown


def test_no_block_goes_unrun_for_its_language():
    languages = {block.language for page in PAGES for block in blocks_of(page.read_text())}
    assert languages <= {*RUN, *SHOWN}


def commands(program):
    """The command lines that the manual gives for a program, in blocks and in sentences."""
    for page in PAGES:
        text = page.read_text()
        lines = "".join(sources(page, "sh", "ini")).splitlines()
        for line in [*lines, *re.findall(r"`([^`]+)`", FENCE.sub("", text))]:
            if found := re.match(rf"(?:Exec\w+=\S*/)?{program}\s+(.+)", line, re.S):
                yield page.name, shlex.split(found[1], comments=True)


def test_the_commands_and_their_flags_exist(capsys, monkeypatch):
    def help_of(*words):
        monkeypatch.setattr(sys, "argv", ["pynodeloop", *words, "--help"])
        with contextlib.suppress(SystemExit):
            cli.main()
        return capsys.readouterr().out

    found = list(commands("pynodeloop"))
    assert found
    for page, (first, *rest) in found:
        if first in cli._SUBCOMMANDS:
            ours = rest[: rest.index("--")] if "--" in rest else rest
            known = help_of(first, *(ours[:1] if first == "lab" else []))
            known += help_of("serve") if first == "start" and ":" in "".join(ours[:1]) else ""
            assert "usage" in known.lower(), (page, first, rest)
        else:
            assert first.endswith((".py", "SCRIPT")) or first[0] in "-.", (page, first)
            ours, known = [first], help_of()
        flags = {word for word in ours if re.match(r"--?[a-zA-Z]", word)}
        assert flags <= {*re.findall(r"--?[\w-]+", known)}, (page, first, rest)


def test_the_make_targets_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    found = list(commands("make"))
    assert found
    assert [(page, words) for page, words in found if words[0] not in targets] == []


@for_each(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, place = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if place:
            assert place in map(anchor, HEADING.findall(FENCE.sub("", target.read_text()))), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [str(page.relative_to(ROOT)) for page in PAGES if page.name != "README.md"]
    assert [page for page in pages if f"]({page})" not in readme] == []
