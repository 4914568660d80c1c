"""Set up .venv beside this file, then run the tests or a Groundtrip command.

python3 start.py demo
python3 start.py test
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TORCH = "torch==2.13.0"  # The release that the documented figures were measured with.


def install() -> None:
    stamp, wanted = HOME / "installed.toml", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing Groundtrip into {HOME}. This takes a few minutes, once.", file=sys.stderr)
    if Path(sys.prefix).resolve() != HOME:  # A running environment cannot be made again.
        venv.create(HOME, with_pip=True)
    # Compiling every module takes minutes. Python compiles those that it imports, unless it is told to keep none.
    flags = ["--quiet", "--compile" if sys.dont_write_bytecode else "--no-compile"]
    if subprocess.call([PYTHON, "-m", "pip", "install", *flags, TORCH, "--editable", f"{ROOT}[dev]"]):
        sys.exit("The installation failed. See pip's message above.")
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Groundtrip needs Python 3.11 or newer.")
    install()
    if arguments[:1] == ["test"]:
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "2", "--dist", "loadfile", *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON, "-m", "groundtrip", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
