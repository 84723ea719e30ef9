"""The page as one file, so that the token in its URL is all that a browser needs."""

from string import Template
from typing import NamedTuple

from lexci.report.embedding import SHARED_SCRIPTS, one_script, permits, shipped

_SCRIPTS = (
    *("patching", "requests", "charts", "strips", "now", "samples", "scope"),
    *("learning", "episodes", "viewer", "downloads", "main"),
)
_STYLES = (("ui", "uplot/uPlot.min.css"), ("report", "page.css"), ("ui", "page.css"))


class Page(NamedTuple):
    html: str
    policy: str  # lets it talk only to its server, and keeps it out of other sites' frames


def assemble() -> Page:
    uplot = shipped("ui", "uplot/uPlot.iife.min.js")
    script = one_script(report=SHARED_SCRIPTS, ui=_SCRIPTS)
    style = "".join(shipped(*each) for each in _STYLES)
    return Page(
        Template(shipped("ui", "page.html")).substitute(style=style, uplot=uplot, script=script),
        f"default-src 'none'; script-src {permits(uplot, script)}; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'",
    )
