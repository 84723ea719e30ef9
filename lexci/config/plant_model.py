"""The section of a plant model that serves as a simulator."""

from typing import Any

from pydantic import model_validator

from lexci.config.plants import PlantSection
from lexci.config.section import FilePath, NotNegative


class Model(PlantSection):
    """A model that `lexci identify` has fitted. Its file alone will do: `model: ./plant.model`."""

    is_simulator = True
    file_keys = ("file",)
    unscored_keys = ()

    file: FilePath
    """The model's file."""
    noise: NotNegative = 1.0
    """The size of the noise and the loads, as a multiple of the recorded ones."""

    @property
    def address(self) -> str:
        return self.file

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, data: Any) -> Any:
        return {"file": data} if isinstance(data, str) else data
