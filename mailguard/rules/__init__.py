"""Finds which of the administrator's rules match a message. `pipeline/decide.py` weighs them."""
