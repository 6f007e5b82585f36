"""Files that are shipped beside the code."""

from pathlib import Path


def data_path(name: str) -> Path:
    """A top-level folder of the source tree, such as `systemd`, which a wheel carries under `data/`."""
    package = Path(__file__).parents[1]
    return package / "data" / name if (package / "data").is_dir() else package.parent / name
