"""Looks at a master from outside."""

import contextlib

import numpy as np
import psutil

import lexci
from lexci.app.operating import Operator
from lexci.core.errors import LexciError
from tests.processes import read_csv, wait_until


def status_when(master, run_dir, condition):
    def look():
        assert master.poll() is None, master.output
        with contextlib.suppress(LexciError):
            status = Operator(run_dir).status()
            return status if status.address and condition(status) else None
        return None

    return wait_until(look, "the master's status")


def present(status):
    return {minion.name: minion for minion in status.minions if minion.activity != "gone"}


def children(process):
    return psutil.Process(process.pid).children(recursive=True)


def weights(run_dir):
    policy = lexci.load_policy(run_dir / "policies/latest.lexci")
    layers = (*policy.trunk, *policy.heads.values())
    tensors = (policy.input_mean, *(t for layer in layers for t in (layer.weight, layer.bias)))
    return np.concatenate(tensors, axis=None).tolist()


def columns(path, *names):
    return [tuple(row[name] for name in names) for row in read_csv(path)]


def training_episodes(run_dir):
    return [episode for episode in lexci.load_episodes(run_dir) if episode.kind == "training"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
