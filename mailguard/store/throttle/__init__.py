"""Short-lived counts: the greylist, what each login has sent, and the sign-ups that each person gets."""
