"""What every benchmark shares: the recordings, clocks, and how a figure is printed beside its target."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import groundtrip as gt
from groundtrip.policy.settings import SHAMPOO_STEPS

_SCRATCH = tempfile.TemporaryDirectory()
QUICK_FIT = gt.FitSettings(hold_out=0)
USUAL_TRAINING = gt.Training(steps=SHAMPOO_STEPS, optimizer="shampoo")  # As in the commands.
# A child inherits its parent's peak memory, so a small process in between does the measuring.
MEASURER = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def data(name):
    if not os.environ.get("GROUNDTRIP_DATA"):
        sys.exit("Set GROUNDTRIP_DATA to the folder of recordings that docs/benchmarks.md lists.")
    return Path(os.environ["GROUNDTRIP_DATA"]) / name


def kept(name):
    """A folder for work that resumes: under GROUNDTRIP_KEEP if that is set, and otherwise gone at exit."""
    return Path(os.environ.get("GROUNDTRIP_KEEP") or _SCRATCH.name) / name


def stored(name, make):
    if not kept(name).exists():
        make(kept(name))
    return kept(name)


def cpu_seconds(work, *arguments, **keywords):
    began = time.process_time()
    return work(*arguments, **keywords), time.process_time() - began


def first_release():
    """Its source, out of this clone's history."""

    def unpack(folder):
        folder.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", "0b19e5c", "src"], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)

    return stored("first-release", unpack) / "src"


def command(*arguments, source=None):
    """Run the command line, or that of another `source`. Returns its output, its seconds and its peak gigabytes."""
    began = time.perf_counter()
    line = [sys.executable, "-m", "groundtrip", *map(str, arguments)]
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    done = subprocess.run([sys.executable, "-c", MEASURER, *line], capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{' '.join(line)} failed: {done.stderr[-500:]}")
    *output, peak = done.stdout.splitlines()
    return "\n".join(output), time.perf_counter() - began, int(peak) / (2**30 if sys.platform == "darwin" else 2**20)


def share(score):
    return score["successes"] / score["trials"]


def show(name, value, least=None, most=None, beside=""):
    met = (least is None or value >= least) and (most is None or value <= most)
    target = ", ".join(f"{sign} {bound:g}" for sign, bound in ((">=", least), ("<=", most)) if bound is not None)
    verdict = f"{'met' if met else 'MISSED'} ({target})" if target else ""
    print(f"{name:64} {value:8.3f}  {verdict:26} {beside}", flush=True)


def main(*parts):
    """Run the parts named on the command line, or all."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name.get(name, lambda: sys.exit(f"Choose from {', '.join(by_name)}."))()
