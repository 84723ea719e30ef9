import itertools

import pytest
import yaml

from lexci import load_episodes
from lexci.app.importing import import_episodes
from lexci.storage.episodes import episode_files, read_uploads


@pytest.fixture
def imported(tmp_path):
    """Imports files, or one file's content, with these keys as the map. Failing leaves nothing."""
    numbers = itertools.count()

    def run(*files, **keys):
        if isinstance(content := files[0], str | bytes):
            files = [tmp_path / "log.csv"]
            files[0].write_bytes(content.encode() if isinstance(content, str) else content)
        if keys:
            (tmp_path / "map.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
        run.out = tmp_path / f"data{next(numbers)}"
        try:
            import_episodes(files, run.out, tmp_path / "map.yaml" if keys else None)
        except Exception:
            assert not run.out.exists() and not list(tmp_path.glob(".*"))
            raise
        spec = next(read_uploads(episode_files(run.out)[0]))[0]
        run.units = spec.observations[0].units + spec.action.units
        return load_episodes(run.out)

    return run
