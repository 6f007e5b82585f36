"""A mail filter that learns."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mailguard.text_classifier import TextClassifier

__all__ = ["TextClassifier", "__version__"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # On demand, since it brings NumPy, which would slow the start of every command.
    if name == "TextClassifier":
        from mailguard.text_classifier import TextClassifier

        return TextClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
