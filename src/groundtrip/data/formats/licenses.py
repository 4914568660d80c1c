"""The license that a dataset states, if any."""

import re
from pathlib import Path
from typing import Any

TITLES = {
    "Apache-2.0": r"Apache License,?\s+Version 2\.0",
    "MIT": r"MIT License|Permission is hereby granted, free of charge",
    "BSD": r"BSD \d-Clause|Redistribution and use in source and binary forms",
}


def license_of(root: Path, info: dict[str, Any]) -> str | None:
    """From info.json, the dataset card's front matter, or a license file."""
    if isinstance(info.get("license"), str):
        return info["license"][:100]
    card = re.match(r"---\n(?:(?!---).*\n)*?license: *['\"]?([^\n'\"]{1,100})", _start(root / "README.md"))
    if card:
        return card[1].strip()
    for path in sorted(root.glob("LICEN[CS]E*")):
        text = _start(path)
        return next((name for name, title in TITLES.items() if re.search(title, text)), f"see {path.name}")
    return None


def _start(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(4000)
