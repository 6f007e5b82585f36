"""The nouns of mail, and small tools that every room uses."""
