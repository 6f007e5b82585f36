"""What is installed beside the code: data files, and optional extras."""

from pathlib import Path

# EXTRAS replaces these, so a package that is built again must name them too.
_PACKAGED = ("postgres", "attachments", "oidc")


def data_path(name: str) -> Path:
    """A top-level folder of the source tree, such as `systemd`, which a wheel carries under `data/`."""
    package = Path(__file__).parents[1]
    return package / "data" / name if (package / "data").is_dir() else package.parent / name


def how_to_install(extra: str) -> str:
    """mailguard is installed from its clone, and its Debian package has no pip."""
    extras = ",".join(dict.fromkeys((*_PACKAGED, extra)))
    return (
        f"in mailguard's clone, run `pip install '.[{extra}]'` with the pip that installed it, "
        f"or `make deb EXTRAS={extras}` and install that package"
    )
