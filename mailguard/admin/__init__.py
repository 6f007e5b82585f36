"""What an administrator runs around the daemon: setup, doctor and demo."""
