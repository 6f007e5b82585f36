"""Reading header fields, and editing them on the original bytes."""
