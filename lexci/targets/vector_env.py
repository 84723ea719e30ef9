"""A Gymnasium VectorEnv as copies of a simulator, under each of its autoreset modes.

Every episode begins with a seeded reset. A copy whose episode has ended is still stepped, since a
VectorEnv cannot leave one out, but nothing of it is recorded. So no autoreset's step or observation
ever gets into an episode.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.job import Parameter
from lexci.core.spec import Spec
from lexci.targets.copies import Outcome, flat_rows
from lexci.targets.results import first_observation, step_result


class VectorCopies:
    plants: Sequence[Any] = ()

    def __init__(self, env: Any, copies: int) -> None:
        if not isinstance(env, VectorEnv):
            raise DataError(
                f"it gave a {type(env).__name__}, but target.vectorized needs a "
                "gymnasium.vector.VectorEnv"
            )
        if env.num_envs != copies:
            raise DataError(f"it has {env.num_envs} copies, but target.copies is {copies}")
        self.copies, self._env = copies, env
        self._of_plain_ones = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        self._ended: Array = np.zeros(copies, bool)  # in the last step
        self._mode = _autoreset_mode(env)
        # Gymnasium promises `reset_mask` for these alone: others may ignore it, and reset all.
        unwrapped = self._of_plain_ones and env is env.unwrapped
        self.resets_singly = unwrapped or self._mode is AutoresetMode.DISABLED
        self._seeds_each = self._of_plain_ones or _takes_list_of_seeds(env)
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        for name in ("dt", "spec", "_max_episode_steps"):
            setattr(self, name, self._extra(name, lambda name: self._of_each(name)[0]))
        for name in ("compute_reward", "compute_terminated", "safe_state"):
            setattr(self, name, self._extra(name, lambda name: partial(self._call_each, name)))

    def begin(
        self, spec: Spec, rows: int, seeds: dict[int, int], parameters: dict[str, Parameter]
    ) -> Outcome:
        self._spec, self._parameters = spec, parameters
        middle = ((spec.action.low + spec.action.high) / 2).flatten()
        for value in spec.discrete:
            middle[value.place] = value.first
        rest = spec.loop.rest_action or middle
        self._rest = np.full((self.copies, spec.action.size), rest, spec.action.dtype)
        if seeds:
            options: dict[str, Any] = dict(parameters)
            if len(seeds) < rows:
                options["reset_mask"] = self._ended | np.isin(range(self.copies), list(seeds))
            last = seeds[max(seeds)]
            each = [seeds.get(copy, last) for copy in range(self.copies)]
            self._reset(each if self._seeds_each else seeds[min(seeds)], options)
        outcome = Outcome.blank(spec, rows)
        outcome.signals = [values[:rows] for values in self._signals]
        return outcome

    def advance(self, actions: Array, running: Array) -> Outcome:
        spec, rows = self._spec, len(running)
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            self._reset(None, {**self._parameters, "reset_mask": self._ended})
        given = self._idle_actions()
        np.copyto(given[:rows], actions, where=running[:, None])
        result = step_result(self._env.step(spec.for_target(given)))
        self._observe(result[0])
        rewards = self._column(result[1], "rewards", np.float64)
        terminated, truncated = (self._column(flags, "flags", np.bool_) for flags in result[2:4])
        self._ended, info = terminated | truncated, _by_key(result[4] or {}, self.copies)
        signals = [values[:rows] for values in self._signals]
        outcome = Outcome(signals, rewards[:rows], terminated[:rows], truncated[:rows])
        if self._mode is AutoresetMode.SAME_STEP and (last := self._ended[:rows] & running).any():
            self._undo_autoreset(outcome, info, last)
            running = running & ~last
        outcome.info += _entries(info, running, self.copies)
        return outcome

    def observation(self, row: int) -> Any:
        return _row(self._observations, row)

    def close(self) -> None:
        self._env.close()

    def _reset(self, seed: int | list[int] | None, options: dict[str, Any]) -> None:
        self._observe(first_observation(self._env, seed, options))
        self._ended = np.zeros(self.copies, bool)

    def _observe(self, observations: Any) -> None:
        self._observations = observations
        self._signals = self._spec.read_rows(observations, self.copies)

    def _column(self, values: Any, what: str, dtype: type) -> Array:
        try:
            return np.array(values, dtype).reshape(self.copies)
        except (TypeError, ValueError):
            raise DataError(f"step gave the {what} {values!r:.80}, not one for each copy") from None

    def _idle_actions(self) -> Array:
        """The rest action, the middle of the range, or the first choice that is allowed."""
        spec, actions = self._spec, self._rest.copy()
        if spec.choices and (allowed := spec.allowed(flat_rows(self._signals))) is not None:
            for value in spec.discrete:
                actions[:, value.place] = value.first + allowed[:, value.entries].argmax(axis=1)
        return actions

    def _undo_autoreset(self, outcome: Outcome, info: Mapping[str, Any], last: Array) -> None:
        """These rows show the next episode already. The step's own results are in the info."""
        if "final_obs" not in info:
            raise DataError("an episode ended under same-step autoreset, but info has no final_obs")
        outcome.signals = [values.copy() for values in outcome.signals]
        for row in np.flatnonzero(last).tolist():
            final = self._spec.read(_row(info["final_obs"], row))
            for rows, values in zip(outcome.signals, final, strict=True):
                rows[row] = values
        final_info = info["final_info"] if isinstance(info.get("final_info"), Mapping) else info
        outcome.info += _entries(final_info, last, self.copies)

    def _extra(self, name: str, of_plain_ones: Any) -> Any:
        """Of the vector, of a wrapper around it, or of the simulators in it; or None."""
        layer = self._env
        while (found := getattr(layer, name, None)) is None and layer is not self._env.unwrapped:
            layer = layer.env  # type: ignore[attr-defined]
        if found is None and self._of_plain_ones and self._of_each("has_wrapper_attr", name)[0]:
            return of_plain_ones(name)
        return found

    def _of_each(self, name: str, *arguments: Any) -> tuple[Any, ...]:
        return self._env.unwrapped.call(name, *arguments)  # type: ignore[attr-defined,no-any-return]

    def _call_each(self, name: str, *arguments: Any) -> Any:
        vector = self._env.unwrapped
        if arguments and isinstance(vector, SyncVectorEnv):  # a question, which one can answer
            return vector.envs[0].get_wrapper_attr(name)(*arguments)
        return self._of_each(name, *arguments)[0]


def _autoreset_mode(env: Any) -> AutoresetMode:
    # The attribute comes first: some versions of Gymnasium share one metadata among all vectors.
    stated = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(stated)
    except ValueError:
        raise DataError(
            "set its metadata['autoreset_mode'] to a gymnasium.vector.AutoresetMode, "
            "which says where an episode's last observation is"
        ) from None


def _takes_list_of_seeds(env: Any) -> bool:
    """Gymnasium promises only that one number will do."""
    try:
        env.reset(seed=list(range(env.num_envs)))
    except Exception:
        return False
    return True


def _row(values: Any, row: int) -> Any:
    if isinstance(values, Mapping):
        return {key: _row(inner, row) for key, inner in values.items()}
    if isinstance(values, tuple):
        return tuple(_row(inner, row) for inner in values)
    return values[row]


def _by_key(info: Any, copies: int) -> Mapping[Any, Any]:
    """Gymnasium's usual form of a step's info, also from the list that DictInfoToList gives."""
    if isinstance(info, Mapping):
        return info
    is_list = isinstance(info, list | tuple) and len(info) == copies
    if not (is_list and all(isinstance(own, Mapping) for own in info)):
        raise DataError(f"step gave the info {info!r:.80}, not a dict or a dict for each copy")
    merged: dict[Any, Any] = {}
    for key in dict.fromkeys(key for own in info for key in own):
        if key == "final_info":
            merged[key] = _by_key([own.get(key) or {} for own in info], copies)
        else:
            merged[key] = np.fromiter((own.get(key) for own in info), object, copies)
            merged[f"_{key}"] = np.array([key in own for own in info])
    return merged


def _entries(
    info: Mapping[Any, Any], wanted: Array, copies: int
) -> Iterator[tuple[Array, dict[Any, Any]]]:
    """Gymnasium keeps a key's values in one array, and under _key which copies have one."""
    for key, given in info.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in info
        if is_mask or key == "final_obs" or getattr(given, "shape", ())[:1] != (copies,):
            continue
        present = np.asarray(info.get(f"_{key}", wanted), bool)[: len(wanted)]
        rows = np.flatnonzero(wanted & present)
        if len(rows):
            values = np.asarray(given)[rows]
            yield rows, {key: values.tolist() if values.dtype == object else values}
