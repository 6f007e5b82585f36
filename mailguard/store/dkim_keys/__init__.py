"""The site's DKIM keys: where they are kept, and when each is used."""
