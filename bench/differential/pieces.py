"""Finds features by the pieces of text that show them."""

import msgspec


def as_json(value: object) -> str:
    """Return a value as JSON without spaces."""
    return msgspec.json.encode(value).decode()


def found_in(pieces: dict[str, str], text: str) -> set[str]:
    """Return the features whose piece of text occurs in a text."""
    return {feature for feature, piece in pieces.items() if piece in text}
