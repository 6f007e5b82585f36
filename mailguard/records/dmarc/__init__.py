"""DMARC aggregate reports: those that came in, what they add up to, and those that are to go out."""
