"""Mail that is held back, in files on the host that took it."""
