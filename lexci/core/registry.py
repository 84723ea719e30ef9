"""Finds a learner, a kind of plant or an exporter by its name."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from lexci.core.errors import UsageError, describe


class Registry(Mapping[str, Any]):
    """lexci's own are listed as `module:name`. Other packages add entry points to `group`.

    Each is imported when it is first asked for, in whichever process needs it.
    """

    def __init__(self, group: str, **own: str) -> None:
        self._group = group
        self.own = own

    @cached_property
    def _others(self) -> dict[str, str]:
        from importlib.metadata import entry_points  # slow, and needless for one of our own

        return {point.name: point.value for point in entry_points(group=self._group)}

    def __getitem__(self, name: str) -> Any:
        if name in self.own:
            return pkgutil.resolve_name(self.own[name])
        place = self._others[name]
        try:
            return pkgutil.resolve_name(place)
        except Exception as error:
            problem = f"{name} in {self._group} is {place}, which cannot be imported"
            raise UsageError(f"{problem}: {describe(error)}") from None

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in self._others

    def __iter__(self) -> Iterator[str]:
        return iter(self.own | self._others)

    def __len__(self) -> int:
        return len(self.own | self._others)
