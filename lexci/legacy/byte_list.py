"""The export format `lexci2`: the block's bytes as a decimal list, in square brackets."""

import json
from functools import partial

import numpy as np

from lexci.core.distributions import Categorical
from lexci.core.policy import Policy
from lexci.export.formats import Format
from lexci.export.judging import Answers
from lexci.export.samples import Samples
from lexci.legacy.block import block_bytes
from lexci.legacy.units import normalised_observations, physical_actions


def byte_list(nn_size: int) -> Format[bytes]:
    return Format("lexci2", partial(_encode, nn_size=nn_size), _run)


def _encode(policy: Policy, samples: Samples, nn_size: int) -> bytes:
    return json.dumps(list(block_bytes(policy, nn_size))).encode()


def _run(content: bytes, policy: Policy, samples: Samples) -> dict[str, Answers]:
    """With the scaling that a minion has around the block."""
    from lexci.export.tflite import runtimes

    spec, found = policy.spec, {}
    inputs = normalised_observations(spec, samples.inputs).astype(np.float32)
    for name, call in runtimes(bytes(json.loads(content))).items():
        outputs = np.concatenate([call([row[None]])[0] for row in inputs])
        if spec.choices:
            among = Categorical.of(outputs, None, spec.first_choice)
            found[name] = Answers(np.zeros_like(samples.actions), among.mode(), among.probabilities)
        else:
            actions = physical_actions(spec, outputs[:, : spec.action.size].astype(np.float64))
            found[name] = Answers(actions - samples.actions)
    return found
