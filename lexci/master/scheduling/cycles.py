"""The `cycles` schedule: collect a quota, train on it, train on replay memory, validate.

Nothing here depends on the number of minions or on their timing. Jobs go out in waves whose size
follows from earlier episodes alone, and the learner takes the episodes in the order of their slots.
Only where every minion fills a share with several episodes does each get one job a cycle.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace

from lexci.core.job import JobKey
from lexci.master.run import WAIT_SECONDS, Run
from lexci.master.scheduling.receipt import Receipt

_FIRST_WAVE = 4
_LARGEST_WAVE = 10_000


class _Stop(Exception):
    pass


def _lengths(answers: list[Receipt]) -> list[tuple[int, bool]]:
    """The steps of each job's last episode, which may come in parts, and if a limit ended it."""
    steps: Counter[JobKey] = Counter()
    for receipt in answers:
        steps[receipt.key] = receipt.steps + (0 if receipt.begins_episode else steps[receipt.key])
    return [(steps[r.key], not r.terminated) for r in answers if r.completes_job]


@dataclass
class _State:
    training: bool = False  # collected, but not yet trained on in full
    updates_owed: float = 0.0
    job_steps: float = 0  # the most so far; some stored checkpoints have a float
    job_steps_is_limit: bool = False


class Cycles:
    def __init__(self, run: Run) -> None:
        self._run, self.doing = run, "starting"
        self._state: _State = run.checkpointer.keep("schedule", _State)
        self._drop_spare_answers()

    def run(self) -> str:
        run, state = self._run, self._state
        try:
            while True:
                if state.training:
                    self._train()
                used = run.progress.budget_used(run.config.stop)
                self._validate(last_chance=used is not None)
                if reason := run.must_stop() or used:
                    return reason
                receipts, before = self._collect(), run.progress.steps
                self.doing = "training"
                run.absorb(receipts, run.config.training.epochs)
                steps = run.progress.steps - before
                state.updates_owed += steps * run.config.training.updates_per_step
                state.training = True
        except _Stop as stop:
            return str(stop)

    def settle(self) -> None:
        self._receive(0)

    def _check(self) -> None:
        if reason := self._run.must_stop():
            raise _Stop(reason)
        self._run.checkpoint_if_due()

    def _train(self) -> None:
        run, state = self._run, self._state
        self.doing = "training"
        while updates := min(int(state.updates_owed + 1e-9), run.agent.learner.updates_at_a_time):
            self._check()
            run.train(updates)
            state.updates_owed -= updates
        run.agent.publish()
        state.training = False
        run.end_cycle()

    def _validate(self, last_chance: bool) -> None:
        run = self._run
        self._check()
        run.validator.start_if_due(last_chance)
        while run.validator.round is not None:
            self.doing = "validating"
            self._check()
            self._receive(WAIT_SECONDS)
            if run.validator.round is None and not run.must_stop():
                run.validator.start_if_due(last_chance)  # if the last only scored the best again

    def _collect(self) -> list[Receipt]:
        run, budget = self._run, self._run.config.stop.steps
        self.doing = "collecting"
        cycle, before = run.progress.cycles, run.progress.steps
        quota = min(run.config.training.steps_per_cycle, (budget or math.inf) - before)
        longest, is_limit = int(self._state.job_steps), self._state.job_steps_is_limit
        slots = steps = 0
        while steps < quota:
            # Bench time is spent on the whole wave, so it is sized for the longest job so far. If
            # no time limit ended that one, a better policy may last far longer: begin with few.
            most = _LARGEST_WAVE if is_limit else min(max(_FIRST_WAVE, slots), _LARGEST_WAVE)
            wave = min(math.ceil((quota - steps) / longest), most) if longest else 1
            if minions := run.board.multi_episode_minions():
                # Before a resume, another number of minions may have filled the cycle.
                answered = any(r.key == ("training", cycle, slots) for r in run.pending)
                wave = 1 if answered else int(min(minions, quota - steps))
            self._run_wave(slots, wave, before + steps, longest, math.ceil((quota - steps) / wave))
            slots += wave
            answers = [r for r in run.pending if r.key < ("training", cycle, slots)]
            steps = sum(receipt.steps for receipt in answers)
            longest, is_limit = max((longest, is_limit), *_lengths(answers))
        self._state.job_steps, self._state.job_steps_is_limit = longest, is_limit
        return sorted((r for r in run.pending if r.key.cycle <= cycle), key=lambda r: r.key)

    def _run_wave(self, first_slot: int, count: int, steps: int, job_steps: int, part: int) -> None:
        """`steps` is what the run has so far. The jobs together cannot exceed its budget.

        `part` is each job's share of what the cycle still lacks.
        """
        run, budget = self._run, self._run.config.stop.steps
        keys = [JobKey("training", run.progress.cycles, first_slot + i) for i in range(count)]
        self._receive(0)
        # After a resume, the log's tail has answered some of these jobs already.
        waiting = set(keys) - {r.key for r in run.pending if r.completes_job}
        assignments = []
        for i, key in enumerate(keys):
            expected, end = steps + i * job_steps, None
            if budget is not None:
                share = max(job_steps, (budget - steps) // count)
                end = expected + min(share, budget - steps - i * share)
            if key in waiting:
                assignments.append(replace(run.agent.training_job(key, expected, end), share=part))
        run.board.post(assignments)
        while waiting:
            self._check()
            waiting -= {r.key for r in self._receive(WAIT_SECONDS) if r.completes_job}
        run.board.withdraw(keys)

    def _receive(self, timeout: float) -> list[Receipt]:
        if arrived := self._run.receive(timeout):
            self._drop_spare_answers()
        return arrived

    def _drop_spare_answers(self) -> None:
        """A simulator's cut-off or second answer to a job stays in the log and goes no further.

        It holds nothing that the whole answer lacks, and would make the run depend on timing.
        For an on-policy learner the same goes for any answer that comes after its cycle, since
        its policy is stale by then.
        """
        run = self._run
        first_open_cycle = run.progress.cycles + self._state.training
        unwanted, answered = [], set()
        on_policy = any(own.algorithm.on_policy for own in run.config.learners)
        for receipt in run.pending:
            key = receipt.key
            late = key.cycle < first_open_cycle
            spare = not receipt.completes_job or late or key in answered
            if (receipt.repeatable and spare) or (late and on_policy):
                unwanted.append(receipt)
            else:
                answered.add(key if receipt.completes_job else None)
        run.pass_over(unwanted)
