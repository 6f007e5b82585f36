"""The reports that make a campaign spam, and the senders whom they spare."""
