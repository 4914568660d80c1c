"""HTML for the panels. Every value is escaped. viser's Markdown can run code, so it is never used."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(loader=PackageLoader("groundtrip.viewer"), autoescape=True, undefined=StrictUndefined)


def html(macro: str, *values: Any) -> str:
    return str(getattr(_TEMPLATES.get_template("panels.html").module, macro)(*values))
