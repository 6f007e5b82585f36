"""Word evidence to a score with its clues. No I/O."""
