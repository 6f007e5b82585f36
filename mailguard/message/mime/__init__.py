"""A message's parts, out of their containers and encodings."""
