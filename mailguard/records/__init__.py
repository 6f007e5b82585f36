"""What is kept of mail that has passed: the history and the quarantine."""
