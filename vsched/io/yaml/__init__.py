"""YAML with the meanings that kubectl gives it."""

from vsched.io.yaml.writer import dump_yaml

__all__ = ["dump_yaml", "yaml_to_json"]


def yaml_to_json(data: bytes, name: str) -> bytes:
    """Convert each document that is not empty to one line of JSON. `name` is for error messages."""
    # Most runs read only JSON, and need no YAML parser.
    from vsched.io.yaml import exact, fast

    text = fast.convert(data)
    return exact.convert(data, name) if text is None else text
