"""Where lessons are kept, and how many."""

from mailguard.config.section import Section


class StoreSettings(Section, frozen=True):
    pass
