import re

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from tflite_micro import runtime

from lexci.app.exporting import export_policy
from lexci.core.errors import UsageError
from lexci.core.spec import Spec
from lexci.legacy.actors import load_actor
from lexci.storage.policies import save_policy
from tests.legacy.test_actors import BEFORE, OBSERVATIONS, SPEC, ddpg_actor, ppo_actor

TANH = np.tanh(BEFORE)
OF_PPO = [TANH @ [0.5, -1, 2] + 0.3, TANH @ [0.2, 0, -0.4] - 1]


@pytest.mark.parametrize(
    ("spec", "outputs"),
    [(SPEC, [0.6375]), (SPEC, OF_PPO), (Spec.from_spaces(OBSERVATIONS, Discrete(2)), OF_PPO)],
)
def test_the_list_gives_the_outputs_of_the_actor_that_it_came_from(tmp_path, spec, outputs):
    path = tmp_path / "actor.h5"
    actor = ppo_actor(path, shared=False) if outputs is OF_PPO else ddpg_actor(path)
    save_policy(load_actor(actor, spec), policy := tmp_path / "policy.lexci")
    done = export_policy(policy, "lexci2", out := tmp_path / "bytes.txt")
    assert [check.runtime for check in done.checks] == ["LiteRT", "TFLite Micro"]

    text = out.read_text()
    assert re.fullmatch(r"\[[1-9]\d*(, \d+){65535}\]", text)
    block = runtime.Interpreter.from_bytes(bytes(map(int, text[1:-1].split(","))), arena_size=10**5)
    block.set_input(np.float32([[0.5, -0.5]]), 0)
    block.invoke()
    assert block.get_output(0)[0] == pytest.approx(outputs, abs=1e-6)


def test_nn_size_is_kept_to(tmp_path):
    policy, out = tmp_path / "policy.lexci", tmp_path / "bytes.txt"
    save_policy(load_actor(ddpg_actor(tmp_path / "actor.h5"), SPEC), policy)
    with pytest.raises(UsageError, match="nn_size is 100"):
        export_policy(policy, "lexci2", out, nn_size=100)
    assert not out.exists()
    export_policy(policy, "lexci2", out, nn_size=9000)
    assert out.read_text().count(",") == 8999
