"""Short-lived state that slows mail down: the greylist, and what each login has sent."""
