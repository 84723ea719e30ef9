"""Finds the channels of an MDF file by the names in a map."""

from collections import Counter
from pathlib import Path
from typing import Any

from lexci.core.errors import DataError
from lexci.core.text import printable
from lexci.offline.mdf_samples import ChannelReader
from lexci.offline.table import find_column

_Place = tuple[int, int]  # of a channel: its group, and its index there


class MdfChannels:
    def __init__(self, path: Path, mdf: Any) -> None:
        self.path, self._mdf = path, mdf
        self.names = list(mdf.channels_db)

    def open(self, name: str) -> ChannelReader:
        found, places = self._find(name)
        filled = [at for at in places if self._mdf.groups[at[0]].channel_group.cycles_nr] or places
        if len(filled) > 1:
            problem = f"{len(filled)} channels are named {found}"
            raise DataError(f"{self.path}: {problem}; {self._choice(filled)}")
        return ChannelReader(self._mdf, *filled[0])

    def _find(self, name: str) -> tuple[str, list[_Place]]:
        """By the channel's own name, or else by one like GROUP.CHANNEL."""
        try:
            found = self.names[find_column(name, self.names, str(self.path), "channel")]
            return found, sorted(set(self._mdf.channels_db[found]))
        except DataError:
            if "." not in name:
                raise
        places: dict[str, set[_Place]] = {}
        for own, all_places in self._mdf.channels_db.items():
            for place in all_places:
                for full in (own, *(f"{group}.{own}" for group in self._groups(place))):
                    places.setdefault(full, set()).add(place)
        found = list(places)[find_column(name, list(places), str(self.path), "channel")]
        return found, sorted(places[found])

    def _groups(self, place: _Place) -> list[str]:
        """What may stand before a channel's name: its group's name or number, or a source."""
        group = self._mdf.groups[place[0]]
        about, channel = group.channel_group, group.channels[place[1]]
        names = [getattr(about, "acq_name", "")]
        for source in filter(None, (getattr(about, "acq_source", None), channel.source)):
            names += [source.name, source.path]
        return [*filter(None, names), str(place[0])]

    def _choice(self, places: list[_Place]) -> str:
        """The names that tell channels of one name apart."""
        groups = [self._groups(place) for place in places]
        counts = Counter(name for names in groups for name in set(names))
        own = self._mdf.groups[places[0][0]].channels[places[0][1]].name
        unique = [next((name for name in names if counts[name] == 1), None) for names in groups]
        options = " or ".join(f"{name}.{own}" for name in unique[:8] if name)
        return printable(f"in the map, write {options}") if options else "rename all but one"
