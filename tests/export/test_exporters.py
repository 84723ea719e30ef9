"""An exporter from another package."""

import json
import os

import numpy as np
import pytest

from lexci.core.errors import UsageError
from lexci.export.formats import EXPORTERS, find_format
from lexci.storage.policies import save_policy
from tests.fixtures.samples import make_spec, random_policy
from tests.processes import ROOT

MODULE = """
import json

import numpy as np

from lexci.export.formats import Exporter
from lexci.export.verification import Answers


def encode(policy, samples):
    return json.dumps({"action": samples.actions.mean(axis=0).tolist()}).encode()


def run(content, policy, samples):
    return {"A constant": Answers(np.array(json.loads(content)["action"]) - samples.actions)}


ROUGH = Exporter("rough", encode, run, exact=False)
EXACT = Exporter("exact", encode, run)
"""


def test_an_exporter_from_an_entry_point_is_offered_and_verified(lab):
    (info := lab.folder / "site" / "constant-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: constant\nVersion: 1.0\n")
    points = "[lexci.exporters]\nrough = constant:ROUGH\nexact = constant:EXACT\n"
    (info / "entry_points.txt").write_text(points)
    (info.parent / "constant.py").write_text(MODULE)
    save_policy(policy := random_policy(make_spec()), lab.folder / "a.lexci")
    env = {"PYTHONPATH": os.pathsep.join(map(str, (info.parent, ROOT)))}
    export = ("lexci", "export", "a.lexci", "--out", "a.json", "--format")

    assert "it was not kept" in lab.run(*export, "exact", env=env, status=1)
    assert not (lab.folder / "a.json").exists()
    assert "A constant, on 2,048 drawn observations" in lab.run(*export, "rough", env=env)
    action, bounds = json.loads((lab.folder / "a.json").read_text())["action"], policy.spec.action
    assert np.all((bounds.low < action) & (action < bounds.high))


def test_an_entry_that_is_no_exporter_is_refused(monkeypatch):
    monkeypatch.setitem(EXPORTERS.own, "odd", "json:dumps")
    with pytest.raises(UsageError, match=r"odd in lexci\.exporters must be an Exporter"):
        find_format("odd")
