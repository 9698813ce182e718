import pytest


@pytest.fixture
def write(tmp_path):
    """Save text exactly as given, and return its path."""

    def write(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write
