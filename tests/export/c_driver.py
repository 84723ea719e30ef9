"""Talks to runtime_driver.c."""

import subprocess

import numpy as np

from lexci.core.layers import GRU
from lexci.export.blob import policy_blob

(
    OK,
    BAD_BLOB,
    BAD_CHECKSUM,
    UNSUPPORTED,
    WRONG_SHAPE,
    TOO_LARGE,
    BUSY,
    NOT_READY,
    BAD_ARGUMENT,
    NOT_FINITE,
    TRIPPED,
    FULL,
    NO_CHOICE,
) = range(13)
NONE, GAUSSIAN, ORNSTEIN_UHLENBECK, POLICY = range(4)
UNTOUCHED = -777
WARNINGS = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Wdouble-promotion -Werror"
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


class Runtime:
    def __init__(self, program):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def __call__(self, command, *arguments):
        """The status, and the numbers that follow it."""
        words = [
            "-"
            if a is None
            else a.hex()
            if isinstance(a, bytes)
            else " ".join(map(str, np.ravel(a)))
            for a in arguments
        ]
        print(command, *words, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline().split()
        assert answer, self.process.stderr.read()
        return int(answer[0]), np.array(answer[1:], float)

    def status(self, *command):
        return self(*command)[0]

    def ok(self, *command):
        status, values = self(*command)
        assert status == OK
        return values

    def start(self, policy, *exploration):
        """With just the working memory that lexci.h asks for."""
        spec = policy.spec
        units = [layer.size for layer in policy.trunk if isinstance(layer, GRU)]
        widths = [layer.bias.size for layer in policy.trunk if not isinstance(layer, GRU)]
        width = max([spec.input_size, spec.choices, *units, *widths])
        cells = spec.input_size + 6 * spec.action.size + 2 * width
        cells += 7 * sum(units) + 3 * policy.sees_action * spec.unit_size
        self.ok("init", spec.observation_size, spec.action.size, cells)
        self.ok("load", policy_blob(policy))
        self.ok("explore" if exploration else "begin", *exploration)

    def episode(self, observations, base=None):
        """Log-likelihoods, interventions, applied and proposed actions, from the recorder."""
        size = len(observations[0])
        self.ok("record_begin", size + (size + 15) * len(observations), observations[0])
        for observation in observations:
            actions = len(self.ok("act", observation, base))
            self.ok("record", 0, observation)
        rows = self("recording")[1][size:].reshape(len(observations), -1)[:, size + 1 :]
        return rows[:, 0], rows[:, 1], rows[:, 2:][:, :actions], rows[:, 2 + actions :][:, :actions]
