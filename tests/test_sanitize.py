"""`make sanitize` sees a fault in a test's child, even where the test itself passes."""

import subprocess
import sys

import pytest
from sanitizers import SANITIZED

from scripts import native, sanitize

FAULTS = """
#include <pthread.h>
#include <stdlib.h>
volatile int number = 2147483647;
int freed(void) { volatile int *volatile memory = malloc(4); free((void *)memory); return *memory; }
int overflow(void) { return number + 1; }
static void *store(void *unused) { number = 0; return unused; }
int race(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, store, NULL);
    for (int i = 0; i < 1000 || number != 0; i += i < 1000) {}
    return pthread_join(thread, NULL);
}
int sound(void) { return 0; }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the sanitizers are run on Linux")
@pytest.mark.skipif(SANITIZED, reason="one launcher would start the other")
@pytest.mark.parametrize(
    ("kind", "function", "finding"),
    [
        ("address", "freed", "heap-use-after-free"),
        ("address", "overflow", "signed integer overflow"),
        ("thread", "race", "data race"),
        ("address", "sound", None),
    ],
)
def test_a_finding_in_a_child(tmp_path, kind, function, finding):
    library, launcher, reports = tmp_path / "faults.so", tmp_path / "python", tmp_path / "reports"
    flags = [
        *sanitize.FLAGS[kind],
        *sanitize.LINK_FLAGS,
        "-shared",
        "-fPIC",
        "-xc",
        "-",
        "-o",
        library,
    ]
    subprocess.run([*native.compiler(), *flags], input=FAULTS, text=True, check=True)
    reports.mkdir()
    sanitize.write_launcher(launcher, kind, library, reports)
    child = f"import ctypes; ctypes.CDLL({str(library)!r}).{function}()"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    subprocess.run([launcher, "-c", parent], check=False)
    findings = sanitize.read_findings(reports)
    assert [finding in text for text in findings] == [True] if finding else not findings
