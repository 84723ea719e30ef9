import pytest

from lexci.app.identifying import identify_plant
from tests.models.logs import write_oven_log


@pytest.fixture(scope="session")
def identified_oven(tmp_path_factory):
    """The model's file, and what identify found in a PI's log with a measured draught."""
    folder = tmp_path_factory.mktemp("oven")
    log = write_oven_log(folder / "log", draught=1.0)
    return folder / "oven.model", identify_plant([log], folder / "oven.model")
