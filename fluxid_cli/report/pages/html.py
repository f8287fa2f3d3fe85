"""Rendering of sections as HTML."""

from functools import cache
from typing import Any

import jinja2

from fluxid_cli.report.pages.blocks import Section


def render_page(title: str, sections: list[Section]) -> bytes:
    """Return a self-contained page, in UTF-8."""
    page = _load_template("page.html").render(title=title, sections=sections)
    return page.encode(errors="replace")


def render_fragment(sections: list[Section]) -> str:
    """Return a fragment without styles or scripts, for a notebook."""
    macros: Any = _load_template("blocks.html").module
    return f'<div style="text-align:left">{macros.render_sections(sections)}</div>'


@cache
def _load_template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fluxid_cli.report.pages"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)
