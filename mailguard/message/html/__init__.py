"""What a page shows its reader, what it hides, and where it leads."""
