"""Signing with DKIM, sealing with ARC, and the site's own keys."""
