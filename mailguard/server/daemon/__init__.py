"""The processes of `mailguard serve`: a supervisor, its workers and a housekeeper."""
