"""Showing text that others wrote."""


def printable(text: str) -> str:
    """With escapes for whatever could move the cursor or start a line of its own."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
