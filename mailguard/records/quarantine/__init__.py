"""Mail that is held back: in files on the host that took it, and then in the database if hosts share one."""
