"""A learner's messages, which name their policy in a run that has several."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_POLICY: ContextVar[str] = ContextVar("policy", default="")


def learner_log(module: str) -> logging.Logger:
    log = logging.getLogger(module)
    log.addFilter(_name_the_policy)
    return log


@contextmanager
def about_policy(name: str) -> Iterator[None]:
    before = _POLICY.set(name)
    try:
        yield
    finally:
        _POLICY.reset(before)


def _name_the_policy(record: logging.LogRecord) -> bool:
    if name := _POLICY.get():
        record.msg, record.args = f"{record.getMessage()} (policy {name})", ()
    return True
