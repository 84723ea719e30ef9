"""The plot of an identified model: its free runs on held-out steps, and its step responses."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure, Scatter
from plotly.subplots import make_subplots

from lexci.core.arrays import Array
from lexci.models.identification import Identification
from lexci.models.identified import IdentifiedPlant, Label, action_labels, observed_labels
from lexci.models.step_response import step_response
from lexci.report.embedding import generator_tag

_CONTROLS = {"displaylogo": False, "showSendToCloud": False}
_MOST_POINTS, _ROW = 20_000, 210  # of a curve; the pixels of a plot
_MEASURED = {"color": "#8a8f98", "width": 1}
_MODEL = {"color": "#0b62b0", "width": 2}
_LINEAR = {"color": "#c2570c", "width": 1.3, "dash": "dot"}
_STYLE = (
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2024;max-width:70rem;margin:2rem auto;"
    "padding:0 1rem}.warning{border-left:4px solid #c2570c;padding:.3rem .8rem;background:#fff6ed}"
    "section{break-inside:avoid}"
)


def plot(name: str, found: Identification, warnings: Sequence[str]) -> bytes:
    """One HTML file that needs no network."""
    title, mark = html.escape(f"Plant model {name}"), generator_tag("identify")
    runs, responses = (
        figure.to_html(full_html=False, include_plotlyjs=is_first, config=_CONTROLS)
        for figure, is_first in ((_free_runs(found), True), (_responses(found.plant), False))
    )
    remarks = "".join(f'<p class="warning">Warning: {html.escape(text)}.</p>' for text in warnings)
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8">{mark}<title>{title}</title>'
        f'<link rel="icon" href="data:,"><style>{_STYLE}</style></head><body><h1>{title}</h1>'
        f"{remarks}<section><h2>Free run on held-out steps</h2><p>Each run starts from an "
        f"episode's first measurements, and then gets only the inputs.</p>{runs}</section>"
        "<section><h2>Step responses</h2><p>The change of each signal, from the middle of the data."
        f" The thin lines are the model's five fits: where they part, it is unsure.</p>{responses}"
        "</section></body></html>"
    ).encode(errors="replace")


def _free_runs(found: Identification) -> Figure:
    plant, judgement = found.plant, found.judgement
    observed, runs = observed_labels(plant.spec), judgement.runs
    outputs = [observed[place] for place in plant.roles.predicted]
    inputs = [*action_labels(plant.spec), *(observed[place] for place in plant.roles.disturbances)]
    titles = [
        _text(f"{label.name}: RMS error {label.amount(own)}, linear model {label.amount(linear)}")
        for label, own, linear in zip(outputs, judgement.model, judgement.linear, strict=True)
    ]
    rows, every = len(outputs) + len(inputs), judgement.steps // _MOST_POINTS + 1
    figure = _grid(rows, 1, titles)

    def draw(row: int, parts: Sequence[Array], column: int, **style: Any) -> None:
        values = np.concatenate([np.append(part[::every, column], np.nan) for part in parts])
        shown = {"showlegend": row == 0, "legendgroup": style["name"], "mode": "lines"}
        step = every * (plant.spec.period or 1)
        figure.add_trace(Scatter(y=values, dx=step, **shown, **style), row + 1, 1)

    for row in range(len(outputs)):
        draw(row, [run.measured for run in runs], row, name="measured", line=_MEASURED)
        draw(row, [run.linear for run in runs], row, name="linear model", line=_LINEAR)
        draw(row, [run.model for run in runs], row, name="model", line=_MODEL)
    given = [plant.roles.series(run.record).inputs[run.first - 1 :] for run in runs]
    for column in range(len(inputs)):
        draw(len(outputs) + column, given, column, name="input", line=_MEASURED | {"shape": "hv"})
    for row, label in enumerate((*outputs, *inputs), 1):
        figure.update_yaxes(title_text=_axis(label), row=row, col=1)
    return _finished(figure, plant, rows)


def _responses(plant: IdentifiedPlant) -> Figure:
    actions, observed = action_labels(plant.spec), observed_labels(plant.spec)
    responses = [step_response(plant, index) for index in range(len(actions))]
    titles = [
        _text(f"{label.name} up by {label.amount(response.size)}")
        for label, response in zip(actions, responses, strict=True)
    ]
    rows, step = plant.dynamics.width, plant.spec.period or 1
    figure = _grid(rows, len(actions), titles)
    for row, place in enumerate(plant.roles.predicted):
        for column, (_, own, members) in enumerate(responses, 1):
            curves = [(each, _MEASURED) for each in members] + [(own, _MODEL)]
            for values, line in curves:
                trace = Scatter(y=values[:, row], dx=step, mode="lines", line=line, name="")
                figure.add_trace(trace, row + 1, column)
        figure.update_yaxes(title_text=_axis(observed[place]), row=row + 1, col=1)
    return _finished(figure.update_layout(showlegend=False), plant, rows)


def _grid(rows: int, columns: int, titles: Sequence[str]) -> Figure:
    shared = {"shared_xaxes": True, "shared_yaxes": True, "vertical_spacing": 0.2 / rows}
    return make_subplots(rows, columns, subplot_titles=titles, **shared)


def _finished(figure: Figure, plant: IdentifiedPlant, rows: int) -> Figure:
    figure.update_xaxes(title_text="time [s]" if plant.spec.period else "step", row=rows)
    return figure.update_layout(
        template="plotly_white",
        height=_ROW * rows + 130,
        margin={"l": 70, "r": 20, "t": 60, "b": 50},
        legend={"orientation": "h", "yref": "container", "y": 1, "yanchor": "top", "x": 0},
    ).update_annotations(font_size=14)


def _axis(label: Label) -> str:
    return _text(f"{label.name} [{label.unit}]" if label.unit else label.name)


def _text(text: str) -> str:
    """Plotly reads tags and entities in its texts."""
    return html.escape(text, quote=False)
