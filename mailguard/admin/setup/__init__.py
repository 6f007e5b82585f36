"""The lines that attach mailguard to a mail server. They are printed, never written to the server's files."""
