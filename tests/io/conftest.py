import pytest


@pytest.fixture
def save(tmp_path):
    """Return a function that writes text or bytes under a name, and returns the path."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
