"""How to get an optional part. mailguard is installed from its clone, and its Debian package has no pip."""

# EXTRAS replaces these, so a package that is built again must name them too.
_PACKAGED = ("postgres", "attachments")


def how_to_install(extra: str) -> str:
    extras = ",".join(dict.fromkeys((*_PACKAGED, extra)))
    return (
        f"in mailguard's clone, run `pip install '.[{extra}]'` with the pip that installed it, "
        f"or `make deb EXTRAS={extras}` and install that package"
    )
