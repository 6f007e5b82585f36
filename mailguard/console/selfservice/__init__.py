"""Users help themselves: the digest of held mail, links to their own pages, and what they choose there."""
