"""Datasets named by their Hugging Face id."""

import os
import re
from pathlib import Path

from groundtrip.errors import GroundtripError


def hub_id(path: Path) -> str | None:
    """`owner/name`, unless a folder `owner` is here: then the path is only mistyped."""
    found = re.fullmatch(r"(hf:/(?:datasets/)?)?(\w[\w.-]*/\w[\w.-]*(?:@[\w.-]+)?)", path.as_posix())
    return found[2] if found and not path.exists() and (found[1] or not Path(path.parts[0]).exists()) else None


def download(name: str) -> Path:
    """Its folder in the Hub's cache. `name` may end in `@revision`."""
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    places = {"endpoint": os.environ.get("HF_ENDPOINT"), "cache_dir": os.environ.get("HF_HUB_CACHE")}
    try:
        return Path(snapshot_download(repository, repo_type="dataset", revision=revision or None, **places))  # type: ignore[call-overload]
    except Exception as error:  # The client's errors come from whichever HTTP library it uses.
        raise GroundtripError(
            f"{name} is no folder here, and cannot be fetched from Hugging Face ({type(error).__name__}). "
            "Check its spelling and your connection; for a private dataset, run `hf auth login`."
        ) from error
