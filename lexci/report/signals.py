"""An episode's signals, each with its name, unit and limits."""

import base64
import math
from typing import Any

import numpy as np

from lexci.core.arrays import Array, named
from lexci.core.episode import Episode
from lexci.core.joint import likelihood_columns
from lexci.core.loop_state import input_places
from lexci.core.signal_values import Value, is_image, observed_values, values_of
from lexci.core.spec import Spec
from lexci.master.scheduling.receipt import BY_GUARD
from lexci.task.reward import reference_names

_POINTS = 2000
_MOST = {"observation": 32, "action": 16, "info": 8}
_FRAMES = 8
_PIXELS = 128  # along a side of a frame


def describe_episode(episode: Episode, spec: Spec, limits: tuple[Array, Array]) -> dict[str, Any]:
    """`limits` are those that trip, for each value of the flat observation."""
    steps, flat = len(episode), spec.flatten(episode.observations, episode.context)
    observations = [
        _plot(value, "observation", flat[:, value.place], [side[value.place] for side in limits])
        for value in observed_values(spec)
    ]
    references = zip(spec.loop.tracks, input_places(spec).references, strict=True)
    places = {track.signal: place for track, place in references}
    for plot in (plot for plot in observations if plot["place"] in places):
        plot["reference"] = drawn_points(flat[:, places[plot["place"]]])
    actions = []
    for value in values_of(spec.action):
        applied = episode.actions.reshape(steps, -1)[:, value.place]
        actions.append(plot := _plot(value, "action", applied))
        for key, column in (("proposed", episode.proposed_actions), ("base", episode.base_actions)):
            other = applied if column is None else column.reshape(steps, -1)[:, value.place]
            if not np.array_equal(other, applied):
                plot[key] = drawn_points(other)
    infos = [
        {"name": name, "role": "info", "trace": drawn_points(column.ravel())}
        for name, column in episode.aux.items()
        if column.size == steps and name not in reference_names(spec) + likelihood_columns(spec)
    ]
    plots = {"observation": observations, "action": actions, "info": infos}
    shown = {role: plots[role][:most] for role, most in _MOST.items()}
    reward = {"name": "reward", "role": "reward", "trace": drawn_points(episode.rewards)}
    flags = np.zeros(steps, int) if episode.interventions is None else episode.interventions
    signals = named(episode.observations)
    return {
        **{key: getattr(episode, key) for key in ("minion", "cause", "detail", "terminated")},
        "steps": steps,
        "first_step": episode.first_step,
        "return": episode.total_reward,
        "success": episode.success,
        "plots": [*shown["observation"], *shown["action"], reward, *shown["info"]],
        "left_out": sum(len(plots[role]) - len(shown[role]) for role in plots),
        "guarded": stretches_with(flags, BY_GUARD),  # where a shield or a person acted
        "films": [_film(s.name, signals[s.name]) for s in spec.observations if is_image(s)],
    }


def stretches_with(flags: Array, bits: int) -> Array:
    """A row for each run of steps that have one of those bits: its first step, and its end."""
    return np.flatnonzero(np.diff((flags & bits) > 0, prepend=False, append=False)).reshape(-1, 2)


def _plot(
    value: Value, role: str, column: Array, limits: list[float] | None = None
) -> dict[str, Any]:
    return {**value._asdict(), "role": role, "limits": limits, "trace": drawn_points(column)}


def drawn_points(column: Array) -> dict[str, Array]:
    """Of a long one, the lowest and highest value of each stretch, so that no peak is lost."""
    if len(column) <= _POINTS:
        return {"y": column.astype(float)}
    width = math.ceil(2 * len(column) / _POINTS)
    stretches = np.pad(column, (0, -len(column) % width), "edge").reshape(-1, width)
    lacking = np.isnan(stretches)  # an info that only some steps have
    lowest = np.where(lacking, np.inf, stretches).argmin(1)
    highest = np.where(lacking, -np.inf, stretches).argmax(1)
    extremes = [lowest, highest] + width * np.arange(len(stretches))
    steps = np.unique([0, *extremes.ravel(), len(column) - 1])
    return {"steps": steps, "y": column[steps].astype(float)}


def _film(name: str, images: Array) -> dict[str, Any]:
    steps = np.unique(np.linspace(0, len(images) - 1, _FRAMES).astype(int))
    frames = images[steps] if images.ndim == 4 else images[steps, :, :, None]
    if frames.shape[1] < frames.shape[3]:
        frames = frames.transpose(0, 2, 3, 1)
    stride = math.ceil(max(frames.shape[1:3]) / _PIXELS)
    frames = frames[:, ::stride, ::stride, [0, 1, 2] if frames.shape[3] == 3 else [-1] * 3]
    if frames.dtype != np.uint8 or frames.max() <= 1:
        frames = frames.astype(float) - frames.min()
        frames = np.round(255 * frames / (frames.max() or 1))
    return {
        "name": name,
        "steps": steps,
        "height": frames.shape[1],
        "width": frames.shape[2],
        "frames": [base64.b64encode(frame.astype(np.uint8).tobytes()).decode() for frame in frames],
    }
