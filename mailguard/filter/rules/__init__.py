"""Finds which of the administrator's rules match a message. `filter/decide.py` weighs them."""
