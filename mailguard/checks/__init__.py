"""Evidence other than words. Each file is one check."""
