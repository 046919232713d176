import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text to a file with no extension, and returns its path."""

    def write(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return write
