"""The report as people read it: in the terminal, on the console and in the weekly mail."""
