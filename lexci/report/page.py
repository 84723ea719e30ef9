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


def render(title: str, data: dict[str, Any]) -> bytes:
    """The page's policy lets it load nothing, and run no script but these two."""
    template, style, script = (
        files("lexci.report").joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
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
