"""What users read, in their language and time zone. Babel is imported only when something is worded."""
