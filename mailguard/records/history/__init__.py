"""The record of each verdict, in a database of its own."""
