"""The console, the API, health and metrics. Importing this package alone loads no web framework."""
