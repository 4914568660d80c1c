"""Outputs that appear whole or not at all, carry a format version and never replace work that cannot be made again."""

from groundtrip.storage.codec import decode, plain, require
from groundtrip.storage.files import (
    check_apart,
    check_file,
    clear_staging,
    is_staging,
    new_file,
    read_json,
    remove,
    short_names,
    write_json,
    write_text,
)
from groundtrip.storage.folders import (
    MANIFEST,
    check_output,
    check_replaceable,
    digest,
    is_clutter,
    kind_of,
    locked,
    new_folder,
    opened,
    read_arrays,
    write_manifest,
)
from groundtrip.storage.keys import key_form, key_of
from groundtrip.storage.typed import from_tables, read_toml, read_typed

__all__ = [
    "MANIFEST",
    "check_apart",
    "check_file",
    "check_output",
    "check_replaceable",
    "clear_staging",
    "decode",
    "digest",
    "from_tables",
    "is_clutter",
    "is_staging",
    "key_form",
    "key_of",
    "kind_of",
    "locked",
    "new_file",
    "new_folder",
    "opened",
    "plain",
    "read_arrays",
    "read_json",
    "read_toml",
    "read_typed",
    "remove",
    "require",
    "short_names",
    "write_json",
    "write_manifest",
    "write_text",
]
