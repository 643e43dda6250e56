"""Keeps the npm packages that tests compare with in step with tests/node_parity/package.json."""

import subprocess
import sys

from scripts.lock import exclusive
from scripts.native import ROOT

DIRECTORY = ROOT / "tests" / "node_parity"
# A lock file would record the address of whichever registry was used.
INSTALL = ["npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]


def main():
    stamp = DIRECTORY / "node_modules" / ".installed"
    wanted = (DIRECTORY / "package.json").read_text()
    with exclusive("npm"):
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print("Installing npm packages into tests/node_parity", flush=True)
        if subprocess.run([*INSTALL, "--loglevel=error"], cwd=DIRECTORY).returncode:
            sys.exit("npm could not install tests/node_parity/package.json")
        stamp.write_text(wanted)


if __name__ == "__main__":
    main()
