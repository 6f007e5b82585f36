"""The whole product in a scratch folder, driven through its own commands as an administrator would."""
