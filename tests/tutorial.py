"""The commands that the manual shows."""

import re
import shlex
from pathlib import Path

from groundtrip.cli import execute

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
SMALL = {
    "run": ["--count", "20", "--steps", "300", "--trials", "2", "--hold-out", "episode=5"],
    "improve": ["--count", "6", "--steps", "10", "--twin-trials", "2"],
    "mix": ["--hold-out", "episode=5"],
}


def commands_in(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)).replace("\\\n", "")
    return [shlex.split(line, comments=True)[1:] for line in blocks.splitlines() if line.startswith("groundtrip ")]


def follow(guide, small):
    """Run a guide's commands in the working directory. `small` has further flags for each kind of command."""
    commands = commands_in(ROOT / "docs" / guide)
    assert commands
    for words in commands:
        words = ["5" if word == "20" else word for word in words]
        assert "act" in words or execute([*words, *map(str, small.get(words[0], []))]) == 0, words
