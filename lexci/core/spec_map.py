"""Where the inputs and actions of one spec stand in another. Episodes and networks follow it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.core.loop_state import input_places
from lexci.core.spec import Spec

ABSENT = -1


class InputMap(NamedTuple):
    """Each old input is its factor times the new input at its place."""

    places: Array  # ABSENT where the new spec has nothing like it
    factors: Array
    is_same: Array  # False where the new one only stands in for it, or there is none
    size: int  # of the new input

    def among(self, old: Array, new: Array) -> "InputMap":
        """Between parts of the two inputs, which are given by their places."""
        within = np.full(self.size + 1, ABSENT)
        within[new] = np.arange(len(new))
        places = within[self.places[old]]
        return InputMap(places, self.factors[old], self.is_same[old] & (places >= 0), len(new))

    def scaling(self, mean: Array, scale: Array) -> tuple[Array, Array]:
        """One under which each input is standardised to the value that it had."""
        new_mean, new_scale = np.zeros(self.size), np.ones(self.size)
        for chosen in (self.places >= 0, self.is_same):
            at, factors = self.places[chosen], self.factors[chosen]
            new_mean[at], new_scale[at] = mean[chosen] / factors, scale[chosen] / factors
        return new_mean, new_scale

    def layer(self, weight: Array, bias: Array, mean: Array, scale: Array) -> tuple[Array, Array]:
        """A first layer for that `scaling`. An absent input stays at its mean, and a new one has
        no effect. Columns after those of the input stay as they are."""
        (new_mean, new_scale), known = self.scaling(mean, scale), np.flatnonzero(self.places >= 0)
        at, factors, own = self.places[known], self.factors[known], weight[:, known]
        moved = np.zeros((self.size, len(weight)))
        np.add.at(moved, at, (own * (factors * new_scale[at] / scale[known])).T)
        shift = own @ ((factors * new_mean[at] - mean[known]) / scale[known])
        whole = np.hstack([moved.T, weight[:, len(self.places) :]])
        return np.array(whole, weight.dtype, order="C"), (bias + shift).astype(bias.dtype)


@dataclass(frozen=True, eq=False)
class SpecMap:
    """Places count the values of a flat observation or action."""

    old: Spec
    new: Spec
    observed: tuple[int, ...]  # for each new value, its old place or ABSENT
    acted: tuple[int, ...]  # likewise; no action is absent
    renamed: tuple[str, ...] = ()  # in words: those that only their order has matched

    @cached_property
    def added(self) -> list[int]:
        """New places."""
        return [place for place, old in enumerate(self.observed) if old == ABSENT]

    @cached_property
    def removed(self) -> list[int]:
        """Old places."""
        return sorted(set(range(self.old.observation_size)) - set(self.observed))

    @cached_property
    def keeps_order(self) -> bool:
        pairs = (self.observed, self.old.observation_size), (self.acted, self.old.action.size)
        return all(places == tuple(range(size)) for places, size in pairs)

    @cached_property
    def keeps_networks(self) -> bool:
        """Whether every input and output of a network means what it did."""
        places, factors, is_same, size = self.inputs
        same_inputs = np.array_equal(places, np.arange(size)) and is_same.all()
        same_range = np.array_equal(self.old.policy_range, self.new.policy_range)
        return bool(self.keeps_order and same_inputs and same_range and (factors == 1).all())

    @cached_property
    def new_places(self) -> Array:
        """Of each old observed value."""
        places, observed = np.full(self.old.observation_size, ABSENT), np.array(self.observed)
        known = np.flatnonzero(observed >= 0)[::-1]  # of two that repeat one, the first counts
        places[observed[known]] = known
        return places

    @cached_property
    def tracks(self) -> dict[int, int]:
        """The new number of each old track whose signal is still tracked."""
        new = {track.signal: number for number, track in enumerate(self.new.loop.tracks)}
        places = (int(self.new_places[track.signal]) for track in self.old.loop.tracks)
        return {number: new[place] for number, place in enumerate(places) if place in new}

    @cached_property
    def old_range(self) -> tuple[Array, Array]:
        """The old `policy_range`, in the new order of the actions."""
        centre, half_range = (part[list(self.acted)] for part in self.old.policy_range)
        return centre, half_range

    @property
    def noise_factor(self) -> float:
        """On a sigma, which is a share of the range, so that the noise grows on no actuator."""
        return min(1.0, float((self.old_range[1] / self.new.policy_range[1]).min()))

    @cached_property
    def inputs(self) -> InputMap:
        """The oldest value of a history stands in for older ones that it no longer has."""
        old, new, size = input_places(self.old), input_places(self.new), self.old.input_size
        places, factors, is_same = np.full(size, ABSENT), np.ones(size), np.zeros(size, bool)

        def join(theirs: Array, ours: Array, stands_in: bool = False) -> None:
            """Both have a row for each age, and the same columns."""
            for age, row in enumerate(theirs if len(ours) else ()):
                at, exists = ours[min(age, len(ours) - 1)], row >= 0
                places[row[exists]] = at[exists]
                is_same[row[exists]] = (at[exists] >= 0) & (age < len(ours) and not stands_in)

        kept, order = self.new_places >= 0, list(self.acted)
        join(old.observations[:, kept], new.observations[:, self.new_places[kept]])
        join(old.delayed[:, order], new.delayed)
        if not self.new.loop.max_correction:  # where a history holds corrections, the two differ
            join(old.applied[:, order], new.actions, stands_in=True)
            join(old.actions[:, order], new.applied, stands_in=True)
        join(old.applied[:, order], new.applied)
        join(old.actions[:, order], new.actions)
        for before, now in self.tracks.items():
            track, reference = self.old.loop.tracks[before], new.references[None, [now]]
            if track.reference is not None and not kept[track.reference]:
                join(old.observations[:, [track.reference]], reference, stands_in=True)
            join(old.references[None, [before]], reference)
            theirs, ours = (
                np.vstack([each.integrals, each.errors])[:, [number]]
                for each, number in ((old, before), (new, now))
            )
            join(theirs, ours)
            factors[theirs] = self.new.loop.tracks[now].tolerance / track.tolerance
        return InputMap(places, factors, is_same, self.new.input_size)

    def action_layer(self, weight: Array, bias: Array, start: int) -> tuple[Array, Array]:
        """For a layer that takes an action within -1 and 1 from the column `start` on."""
        if self.new.choices:
            return weight, bias
        (centre, half_range), (old_centre, old_half) = self.new.policy_range, self.old_range
        own, result = weight[:, start + np.array(self.acted)], weight.copy()
        result[:, start : start + len(self.acted)] = own * (half_range / old_half)
        return result, (bias + own @ ((centre - old_centre) / old_half)).astype(bias.dtype)
