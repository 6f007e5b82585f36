"""The protocols by which mail reaches the daemon. Each has a `serve(gateway, client)` for one connection."""
