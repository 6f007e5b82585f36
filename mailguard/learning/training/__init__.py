"""The one way to learn and to unlearn."""
