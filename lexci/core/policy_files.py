"""Which policy file a user means by a folder."""

from pathlib import Path


def meant_policy(path: Path) -> Path:
    """That file, or the best policy of a run or of its `policies/NAME`, or else the latest."""
    if not path.is_dir():
        return path
    best = (path / "policies" if (path / "policies").is_dir() else path) / "best.lexci"
    return best if best.exists() else best.with_name("latest.lexci")
