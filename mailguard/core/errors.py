class MailguardError(Exception):
    """A failure that the administrator can act on. Its text names the cause and is shown as it is."""
