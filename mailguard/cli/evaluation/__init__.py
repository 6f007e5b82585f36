"""Measures the scorers on labelled mail, with scratch models that live in memory."""
