"""Puts the data, the page's own script and Plotly into one file."""

import base64
import hashlib
import html
import json
import math
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

MARK = '<meta name="generator" content="lexci report">'
# They become one script, in this order. The shared ones know nothing of the report's data.
_SHARED_SCRIPTS = ("words", "parts", "plots", "response")
_REPORT_SCRIPTS = (
    *("runs", "evidence", "robustness", "overview", "curves"),
    *("episode", "map", "bench", "config", "main"),
)


def render(title: str, data: dict[str, Any]) -> bytes:
    """The page's policy lets it load nothing, and run no script but these two."""
    template, style = _text("page.html"), _text("page.css") + _text("print.css")
    scripts = (_text(f"scripts/{name}.js") for name in (*_SHARED_SCRIPTS, *_REPORT_SCRIPTS))
    script = "\n".join(['"use strict";', *scripts])
    plotly = get_plotlyjs().replace("\r\n", "\n")
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()) for s in (plotly, script))
    # Without any "<", no text can end the element that holds it.
    text = json.dumps(_plain(data), separators=(",", ":")).replace("<", "\\u003c")
    page = Template(template).substitute(
        mark=MARK,
        title=html.escape(title),
        hashes=" ".join(f"'sha256-{digest.decode()}'" for digest in digests),
        style=style,
        data=text,
        plotly=plotly,
        script=script,
    )
    return page.encode(errors="replace")


def _text(name: str) -> str:
    return files("lexci.report").joinpath(name).read_text("utf-8")


def _plain(value: Any) -> Any:
    """With JSON's types. What is not finite becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return round(value) if value.is_integer() or abs(value) > 1e7 else float(f"{value:.8g}")
    return value
