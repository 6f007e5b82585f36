"""Settings: their schema, a file for each area, and the loader."""

from mailguard.config.loader import load_config
from mailguard.config.schema import Config

__all__ = ["Config", "load_config"]
