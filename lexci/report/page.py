"""Puts the data, the page's own script and Plotly into one file."""

import html
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from lexci.report.embedding import (
    SHARED_SCRIPTS,
    as_json,
    generator_tag,
    one_script,
    permits,
    shipped,
)

_SCRIPTS = (
    *("plots", "response", "runs", "evidence", "robustness", "overview", "curves"),
    *("episode", "map", "bench", "config", "main"),
)


def render(title: str, data: dict[str, Any]) -> bytes:
    """The page's policy lets it load nothing, and run no script but these two."""
    script = one_script(report=(*SHARED_SCRIPTS, *_SCRIPTS))
    plotly = get_plotlyjs().replace("\r\n", "\n")
    page = Template(shipped("report", "page.html")).substitute(
        mark=generator_tag("report"),
        title=html.escape(title),
        hashes=permits(plotly, script),
        style=shipped("report", "page.css") + shipped("report", "print.css"),
        data=as_json(data),
        plotly=plotly,
        script=script,
    )
    return page.encode(errors="replace")
