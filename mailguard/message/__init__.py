"""Bytes to decoded text to tokens, and header edits on the raw bytes. No I/O."""
