"""Where each key of a config came from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import PrivateAttr

from lexci.config.section import Section
from lexci.core.errors import DataError, LexciError, UsageError
from lexci.core.text import printable


@dataclass
class Source:
    name: str = "config"
    places: dict[tuple[str, ...], str] = field(default_factory=dict)  # "file:line" or a flag

    def locate(self, key: Sequence[object]) -> str:
        """The place of a key or, if it was left out, of the nearest section around it."""
        path = tuple(map(str, key))
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, self.name)


class Document(Section):
    """A whole file, which keeps where its keys stand."""

    _source: Source = PrivateAttr(default_factory=Source)

    def error(self, key: str, message: str) -> UsageError:
        """An error about a key that shows only later, such as when the target is opened."""
        return UsageError(printable(f"{self._source.locate(key.split('.'))}: {key} {message}"))

    @contextmanager
    def blaming(self, key: str, caught: type[LexciError] = DataError) -> Iterator[None]:
        """Turns an error into one about that key."""
        try:
            yield
        except caught as error:
            raise self.error(key, f"cannot be used: {error}") from None
