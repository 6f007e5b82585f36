"""The files in a message: what they really are, what is inside them, and what they say."""
