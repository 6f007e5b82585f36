"""Where lessons come from, and the one way to learn them."""
