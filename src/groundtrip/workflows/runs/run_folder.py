"""A folder of stages. A stage whose inputs have not changed is not done again.

A finished run is never changed a stage at a time. Its rerun grows in a folder inside it, where it can be resumed,
and takes the finished run's place only when it is complete.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from groundtrip import progress, storage
from groundtrip.errors import GroundtripError
from groundtrip.storage.parts import holds_parts

RERUN = ".rerun"
REPORT = "report.html"
SUMMARY = "summary.json"  # Written last, so it marks a run as finished.


@dataclass(frozen=True)
class Stage:
    """What a run's manifest holds about a finished stage."""

    key: str  # Covers the stage's inputs and those of every stage before it.
    summary: dict[str, Any]
    outputs: Mapping[str, str | None]  # The digest of each file or folder that it wrote.
    alias: str | None = None  # Today's key for the same inputs, where an earlier release made `key`.


class RunFolder:
    def __init__(self, home: Path, manifest: Mapping[str, Any], stages: dict[str, Stage]) -> None:
        self.home = home
        self.path = home  # Where outputs are read and written: `home`, or the rerun inside it.
        self.stages = stages
        self.summary: dict[str, Any] = {}
        self._notes = {name: value for name, value in manifest.items() if name != "stages"}
        self._protected = (home / SUMMARY).exists()
        self._last_key = ""

    def note(self, **content: Any) -> None:
        """Keep these values in the manifest."""
        self._notes |= content
        self._write_manifest()

    def noted(self, name: str) -> Any:
        return self._notes.get(name)

    def stage(self, name: str, inputs: Any, outputs: Sequence[str], work: Callable[[], Any]) -> Any:
        """The stage's summary. `work` must write the outputs under `self.path`, as it is when `work` is called."""
        key = storage.key_of(self._last_key, name, inputs)
        if self._protected and not self._holds(name, key, outputs):
            self._enter_rerun()
        if self._holds(name, key, outputs):
            progress.advance(f"Keeping the finished stage {name}", 1, 1)
        else:
            # The stages from here on are out of date, even if this run gets no further.
            self.stages = self._stages_so_far()
            self._write_manifest()
            summary = self._as_published(storage.plain(work()))
            digests = {output: storage.digest(self.path / output) for output in outputs}
            self.stages[name] = Stage(key, summary, digests)
            self._write_manifest()
        self._last_key = self.stages[name].key
        self.summary[name] = self.stages[name].summary
        return self.summary[name]

    def rekey(self, name: str, inputs: Any, same_inputs: Callable[[], bool]) -> None:
        """Let the next stage keep what a run of format 1 made, if `same_inputs` finds that it still applies."""
        if self._notes.pop("rekey", False) and name in self.stages and same_inputs():
            self.stages[name] = replace(self.stages[name], alias=storage.key_of(self._last_key, name, inputs))
            self._write_manifest()

    def finish(self, report: str) -> None:
        self._protected = False
        self._write_manifest()
        storage.write_text(self.path / REPORT, report)
        storage.write_json(self.path / SUMMARY, self.summary)
        if self.path != self.home:
            _promote_rerun(self.home)
            self.path = self.home
        storage.remove(self.home / RERUN)

    def drop_idle_rerun(self) -> None:
        """Leave nothing behind of a rerun that made nothing worth resuming."""
        if self.path == self.home or holds_parts(self.path):
            return
        finished_outputs = _outputs(_read_stages(self.home)).items()
        if not (self.path / SUMMARY).exists() and _outputs(self.stages).items() <= finished_outputs:
            storage.remove(self.path)

    def _holds(self, name: str, key: str, outputs: Sequence[str]) -> bool:
        stage = self.stages.get(name)
        if not stage or key not in (stage.key, stage.alias):
            return False
        # An earlier release may have written fewer outputs.
        return all((self.path / output).exists() for output in outputs if output in stage.outputs)

    def _stages_so_far(self) -> dict[str, Stage]:
        return {name: self.stages[name] for name in self.summary}

    def _write_manifest(self) -> None:
        if not self._protected:
            storage.write_manifest(self.path, "run", stages=self.stages, **self._notes)

    def _enter_rerun(self) -> None:
        """Go on with an earlier rerun that builds on the same stages, or else begin one with links to their outputs."""
        rerun = self.home / RERUN
        kept = self._stages_so_far()
        stages, notes = _resumable(rerun, kept)
        if not stages:
            storage.remove(rerun)
            rerun.mkdir()
            for output in _outputs(kept):
                _link(self.home / output, rerun / output)
        # The task belongs to the stage that generated with it, which the earlier rerun may have finished.
        if "generate" in stages:
            self._notes["task"] = notes.get("task")
        self.path = rerun
        self.stages = stages or kept
        self._protected = False
        self._write_manifest()

    def _as_published(self, summary: Any) -> Any:
        """With the paths that outputs will have once a rerun has taken its place."""
        if isinstance(summary, dict):
            return {name: self._as_published(value) for name, value in summary.items()}
        if isinstance(summary, str) and self.path != self.home and Path(summary).is_relative_to(self.path):
            return str(self.home / Path(summary).relative_to(self.path))
        return summary


@contextmanager
def open_run(path: Path) -> Iterator[RunFolder]:
    with storage.locked(path, "run"):
        if (path / RERUN / SUMMARY).exists():  # It was killed while it took the finished run's place.
            _promote_rerun(path)
        with storage.opened(path, "run") as manifest:
            stages = stages_in(manifest)
            notes = {name: value for name, value in manifest.items() if not name.startswith("format")}
        for output, written in _outputs(stages).items():
            _check_untouched(path / output, written)
        folder = RunFolder(path, notes, stages)
        try:
            yield folder
        finally:
            folder.drop_idle_rerun()


def stages_in(manifest: Mapping[str, Any]) -> dict[str, Stage]:
    stages = storage.decode(manifest["stages"], dict[str, Stage])
    for output in _outputs(stages):
        storage.require(output == Path(output).name and output[:1] not in ".", f"it names the output {output!r}")
    return stages


def _read_stages(folder: Path) -> dict[str, Stage]:
    with storage.opened(folder, "run") as manifest:
        return stages_in(manifest)


def _outputs(stages: Mapping[str, Stage]) -> dict[str, str | None]:
    return {output: digest for stage in stages.values() for output, digest in stage.outputs.items()}


def _check_untouched(output: Path, written: str | None) -> None:
    """A changed output must neither be reported as the run's own nor be replaced."""
    if storage.digest(output) not in (written, None):
        raise GroundtripError(
            f"{output} has changed since the run wrote it. Move or delete it, and the run makes it again."
        )


def _resumable(rerun: Path, kept: Mapping[str, Stage]) -> tuple[dict[str, Stage], Mapping[str, Any]]:
    """The stages and the manifest of an unfinished rerun, if it is whole and builds on the `kept` stages."""
    with suppress(GroundtripError), storage.opened(rerun, "run") as manifest:
        stages = stages_in(manifest)
        builds_on_kept = all(stages.get(name) == stage for name, stage in kept.items())
        if builds_on_kept and all(storage.digest(rerun / name) == digest for name, digest in _outputs(stages).items()):
            storage.clear_staging(rerun)
            return stages, manifest
    return {}, {}


def _link(source: Path, target: Path) -> None:
    """Outputs are replaced and never edited, so a run and its rerun can share their files."""
    if source.is_dir():
        target.mkdir()
        for entry in source.iterdir():
            _link(entry, target / entry.name)
        return
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        shutil.copy2(source, target)


def _promote_rerun(home: Path) -> None:
    """Move a complete rerun into the finished run's place. If that is cut short, doing it again completes it."""
    rerun = home / RERUN
    old_outputs = _outputs(_read_stages(home))
    new_outputs = _outputs(_read_stages(rerun))
    dropped = [name for name in old_outputs if name not in new_outputs]
    moving = [
        name
        for name, digest in new_outputs.items()
        if (rerun / name).exists() and storage.digest(home / name) != digest
    ]
    for name in (*dropped, *moving):
        kind = storage.kind_of(rerun / name)
        if kind and name not in old_outputs:
            storage.check_replaceable(home / name, kind)
        else:
            _check_untouched(home / name, old_outputs.get(name))

    for name in (*dropped, *moving):
        if (home / name).exists():
            storage.remove(rerun / f"replaced-{name}")
            (home / name).rename(rerun / f"replaced-{name}")
        if name in moving:
            (rerun / name).rename(home / name)
    for name in (storage.MANIFEST, REPORT, SUMMARY):
        storage.write_text(home / name, (rerun / name).read_text(encoding="utf-8"))
    (rerun / SUMMARY).unlink()
    storage.remove(rerun)
