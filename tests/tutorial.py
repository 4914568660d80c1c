"""The commands that the manual shows."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
SMALL = {
    "run": ["--count", "20", "--steps", "300", "--trials", "2", "--hold-out", "episode=5"],
    "improve": ["--count", "6", "--steps", "10", "--twin-trials", "2"],
    "mix": ["--hold-out", "episode=5"],
}


def commands_in(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)).replace("\\\n", "")
    return [shlex.split(line, comments=True)[1:] for line in blocks.splitlines() if line.startswith("groundtrip ")]
