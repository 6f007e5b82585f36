"""The audit log: who did what, to which message or entry, and when."""
