"""How a critic values discrete choices: it takes none of them, and puts out terms of a sum.

The first term always counts. Each choice has a term, and so has each combination of choices within
a group of discrete values. A term counts where all of its choices are made. So its share under a
policy is the product of their probabilities, and one pass gives the exact expectation.
"""

import itertools
import math

import numpy as np

from lexci.core.action_parts import DiscreteValue
from lexci.core.arrays import Array
from lexci.core.spec import Spec

MOST_COMBINATIONS = 64  # of one group. The worth of one group's choices adds to that of another's.
MASKED = -1e9  # a logit whose probability is exactly 0, and which makes no NaN of 0 * log 0
# Of `behavior_cloning`'s weight, by which a recorded choice counts as better than it is. This is
# the squared distance between the two ends of a continuous action.
CLONING_MARGIN = 4.0


def critic_terms(spec: Spec) -> Array:
    """A row with the entries of each term's choices. Shorter rows end in `spec.choices`."""
    groups: list[list[DiscreteValue]] = []
    for value in spec.discrete:
        if not groups or math.prod(v.count for v in (*groups[-1], value)) > MOST_COMBINATIONS:
            groups.append([])
        groups[-1].append(value)
    terms = [(), *((entry,) for entry in range(spec.choices))]
    for group in (group for group in groups if len(group) > 1):
        terms += itertools.product(*(range(v.entries.start, v.entries.stop) for v in group))
    width = max(map(len, terms))
    return np.array([[*term, *[spec.choices] * (width - len(term))] for term in terms], np.int64)


def term_shares(terms: Array, chances: Array) -> Array:
    """How much each term counts, from rows of each choice's probability, or of one-hot choices."""
    shares: Array = np.pad(chances, ((0, 0), (0, 1)), constant_values=1)[:, terms].prod(axis=2)
    return shares
