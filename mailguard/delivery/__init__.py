"""Where mail goes from here: an SMTP or LMTP next hop, or a Maildir."""
