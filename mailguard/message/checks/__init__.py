"""A file for each check of content. A new one takes a line in `core/codes.py`."""
