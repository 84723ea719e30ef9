"""Two policies against each other, by fitted Q alone."""

import math
from collections.abc import Iterable

import numpy as np

from lexci.core.episode import Episode
from lexci.core.policy import Policy
from lexci.offline.evaluation.cells import Cells
from lexci.offline.evaluation.fitted_q import Fit
from lexci.offline.evaluation.logged import Logged, stretches
from lexci.offline.evaluation.target_policy import target_of, tried_actions, with_kernel

_STRETCH = 25  # steps
_FEWEST_STRETCHES = 16
_NEGLIGIBLE = 0.2  # of how much the old policy's return varies with where it starts
_LONGEST_HORIZON = 500


def compare(
    new: Policy, old: Policy, episodes: Iterable[Episode], gamma: float, rng: np.random.Generator
) -> tuple[float, float] | None:
    """How much more `new` earns, and how much of that may be nothing. None: too few steps.

    Both act without noise. Returns are discounted, and start from observations all along the
    episodes: early in a run, and on a plant without resets, there are too few first ones.

    The fit's own uncertainty is no part of the doubt. It is largest for the wildest policies, which
    leave the data, so a test of significance would pass just those.
    """
    parts = list(stretches(episodes, _STRETCH))
    if len(parts) < _FEWEST_STRETCHES:
        return None
    logged = Logged.of(parts, new.spec)
    horizon = min(math.ceil(3 / max(1 - gamma, 1e-9)), _LONGEST_HORIZON)  # 95% of the weight
    # Both fits share the cells, so much of their error drops out of the difference.
    cells, values = Cells(logged, np.arange(len(logged.rewards)), horizon, rng), []
    for policy in (new, old):
        target = with_kernel(target_of(policy, logged), 0, new.spec)
        blend = cells.blend(np.arange(len(logged.inputs)), tried_actions(target, rng))
        values.append(Fit(logged, cells, blend, horizon, gamma).first_values())
    ours, theirs = values
    gains = ours - theirs
    doubt = 2 * gains.std() / math.sqrt(len(gains)) + _NEGLIGIBLE * theirs.std()
    return float(gains.mean()), float(doubt)
