"""A parsed message to tokens. No I/O."""
