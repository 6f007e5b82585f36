"""Each user's own pages. This application shares no route or cookie with the console."""
