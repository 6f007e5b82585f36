"""Keeps text from mail from acting as control codes in logs, replies and terminals."""


def printable(text: str, limit: int = 1000) -> str:
    """The text on one line, with escapes in place of control, direction and invisible characters."""
    if len(text) > limit:
        text = text[:limit] + "..."
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
