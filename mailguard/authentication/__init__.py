"""Who sent a message: SPF, DKIM, DMARC and ARC."""
