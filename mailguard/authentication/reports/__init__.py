"""DMARC aggregate reports (RFC 7489 and RFC 9990): their format, and where they may be sent."""
