"""What was filtered and what needs attention, for the terminal, the console and the weekly mail."""
