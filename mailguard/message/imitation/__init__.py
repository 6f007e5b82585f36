"""Look-alike domains and borrowed names, and how far a message bears them out."""
