"""A run's spec and task, from one resume that has changed them to the next."""

from collections.abc import Sequence
from typing import NamedTuple

from lexci.core.spec import Spec
from lexci.storage.records import EPISODES, EPISODES_V3, Format
from lexci.wire import codec
from lexci.wire.v1 import storage_pb2 as pb


class Revision(NamedTuple):
    spec: Spec
    number: int = 0
    first_policy_version: int = 0
    task_checksum: str = ""  # the first revision does not state it

    @classmethod
    def of(cls, record: pb.EpisodeRecord) -> "Revision":
        spec = codec.decode_spec(record.spec)
        return cls(spec, record.revision, record.first_policy_version, record.task_checksum)

    @property
    def format(self) -> Format:
        return EPISODES_V3 if self.number else EPISODES.holding(self.spec)

    def record(self) -> bytes:
        return pb.EpisodeRecord(
            spec=codec.encode_spec(self.spec),
            revision=self.number,
            first_policy_version=self.first_policy_version,
            task_checksum=self.task_checksum,
        ).SerializeToString()


def revision_of_job(revisions: Sequence[Revision], policy_version: int) -> Revision:
    """The one in force when a job went out with that policy. No version is ever used twice."""
    first, *later = revisions
    return [first, *(each for each in later if each.first_policy_version <= policy_version)][-1]


def with_latest_names(spec: Spec, revisions: Sequence[Revision]) -> Spec:
    """Revisions that only gave names or units say what an earlier spec's signals were."""
    has_met = False
    for revision in revisions:
        if spec.difference(revision.spec) is None:
            spec, has_met = revision.spec, True
        elif has_met:
            break
    return spec
