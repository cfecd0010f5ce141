import pytest
from support import DATA


@pytest.fixture
def file(tmp_path):
    """A sample by its name, or else a new file with this content."""

    def file(content, name="table.csv"):
        if isinstance(content, str) and "\n" not in content:
            return DATA / "inputs" / content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return file
