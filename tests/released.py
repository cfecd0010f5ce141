"""The code of the last release, for tests that mix it with this checkout's or compare the two."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

COMMIT = "f2760e4f6b78e4682289ae318dc942b64d22bc17"  # Version 0.1.0.
_PACKAGES = ("agent", "coordinator", "lab", "deploy")


def unpack(folder):
    """Unpack the release, and give the variables that make a Python process import it."""
    archive = subprocess.run(
        ["git", "archive", COMMIT], cwd=Path(__file__).parents[1], capture_output=True
    )
    assert archive.returncode == 0, f"this test needs the project's git history: {archive.stderr}"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": os.pathsep.join(str(Path(folder, name)) for name in _PACKAGES)}
