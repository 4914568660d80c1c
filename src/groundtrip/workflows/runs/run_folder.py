"""A folder of stages. A stage whose inputs have not changed is not done again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from groundtrip import progress, storage
from groundtrip.errors import GroundtripError


class RunFolder:
    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self._manifest = path, manifest
        self._key = ""
        self.summary: dict[str, Any] = {}

    def note(self, **content: Any) -> None:
        self._manifest |= content
        storage.write_manifest(self.path, "run", **self._manifest)

    def noted(self, key: str) -> Any:
        return self._manifest.get(key)

    @property
    def has_stages(self) -> bool:
        return bool(self._manifest["stages"])

    def claim(self, source: str, episodes: Sequence[str] = ()) -> None:
        """Refuse to turn a run of one dataset into a run of another."""
        if self.noted("improves"):
            raise GroundtripError(f"{self.path} holds a round of `improve`. Choose another --out.")
        before = self._manifest.get("source", {"name": source, "episodes": []})
        if self._manifest["stages"] and before["name"] != source and not set(before["episodes"]) & set(episodes):
            raise GroundtripError(f"{self.path} holds a run of {before['name']}. Choose another --out, or delete it.")
        self.note(source={"name": source, "episodes": list(episodes)})

    def stage(self, name: str, inputs: Any, outputs: list[str], work: Callable[[], Any]) -> Any:
        """The stage's summary. Its key covers its inputs and those of every stage before it."""
        self._key = storage.key_of(self._key, name, inputs)
        stages = self._manifest["stages"]
        if stages.get(name, {}).get("key") == self._key and all((self.path / o).exists() for o in outputs):
            progress.advance(f"Keeping the finished stage {name}", 1, 1)
        else:
            # Whatever described the stages from here on is out of date, even if this run gets no further.
            self.note(stages={done: stages[done] for done in self.summary})
            for outdated in ("summary.json", "report.html"):
                (self.path / outdated).unlink(missing_ok=True)
            summary = storage.plain(work())
            digests = {output: storage.digest(self.path / output) for output in outputs}
            self.note(
                stages={**self._manifest["stages"], name: {"key": self._key, "summary": summary, "outputs": digests}}
            )
        self.summary[name] = self._manifest["stages"][name]["summary"]
        return self.summary[name]

    def check_untouched(self) -> None:
        """A changed output must neither be reported as the run's own nor be replaced."""
        for stage in self._manifest["stages"].values():
            for output, written in stage["outputs"].items():
                if storage.digest(self.path / output) not in (written, None):
                    raise GroundtripError(
                        f"{self.path / output} has changed since the run wrote it. "
                        "Move or delete it, and the run makes it again."
                    )


@contextmanager
def open_run(path: Path) -> Iterator[RunFolder]:
    with storage.locked(path, "run") as manifest:
        folder = RunFolder(path, manifest)
        with storage.opened(path, "run"):
            folder.check_untouched()
        yield folder
