"""Datasets named by their Hugging Face id."""

import os
import re
from pathlib import Path

from groundtrip.errors import GroundtripError


def located(path: Path) -> Path:
    """The path itself, unless it is an id: then the folder that lerobot-record wrote, or else a download."""
    name = hub_id(path)
    if name is None:
        return path
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    hub_home = Path(os.environ.get("HF_HOME", cache / "huggingface"))
    recorded = Path(os.environ.get("HF_LEROBOT_HOME", hub_home / "lerobot")).expanduser() / name
    only_the_hub = path.parts[0] == "hf:"
    return recorded if (recorded / "data").is_dir() and not only_the_hub else download(name)


def hub_id(path: Path) -> str | None:
    """`owner/name`, unless a folder `owner` is here: then the path is only mistyped."""
    match = re.fullmatch(r"(hf:/(?:datasets/)?)?(\w[\w.-]*/\w[\w.-]*(?:@[\w.-]+)?)", path.as_posix())
    if not match or path.exists():
        return None
    return match[2] if match[1] or not Path(path.parts[0]).exists() else None


def download(name: str) -> Path:
    """Its folder in the Hub's cache. `name` may end in `@revision`."""
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    places = {"endpoint": os.environ.get("HF_ENDPOINT"), "cache_dir": os.environ.get("HF_HUB_CACHE")}
    try:
        return Path(snapshot_download(repository, repo_type="dataset", revision=revision or None, **places))  # type: ignore[call-overload]
    except Exception as error:  # The client's errors come from whichever HTTP library it uses.
        raise GroundtripError(
            f"{name} is no folder here or in HF_LEROBOT_HOME, and cannot be fetched from Hugging Face "
            f"({type(error).__name__}). Check its spelling and your connection; for a private dataset, "
            "run `hf auth login`."
        ) from error
