"""Set up .venv if need be, then run studyrunner or its tests there. It needs nothing but Python.

python3 start.py run kepler     any studyrunner command
python3 start.py test           the tests; more arguments go to pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(target):
    """Install once for each version of pyproject.toml and constraints.txt."""
    stamp = ENVIRONMENT / f"installed{target}"
    wanted = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {ENVIRONMENT} (once, about a minute)", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    options = ["--quiet", "--constraint", "constraints.txt", "--editable", target]
    if subprocess.call([PYTHON, "-m", "pip", "install", *options], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(wanted)


def main(arguments):
    """Set up the environment if need be, and hand it the command."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("studyrunner needs Python 3.11 or newer.")
    if arguments[:1] == ["test"]:
        install(".[dev]")
        os.chdir(ROOT)
        command = [str(PYTHON), "-m", "pytest", "-n", "auto", "--maxprocesses", "4", *arguments[1:]]
    else:
        install(".")
        command = [str(PYTHON.with_name("studyrunner")), *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
