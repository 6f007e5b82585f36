"""A message's way through: run the checks, score, decide, act, record."""
