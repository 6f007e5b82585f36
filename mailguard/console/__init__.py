"""What people read: the console, the API, users' pages, digests and the report."""
