"""Moving in: learning from the mail that a site already has, and measuring what came of it."""
