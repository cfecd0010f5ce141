import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from support import Process

# A shell ignores SIGINT in a background job, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which cannot be shipped with the project."""
    folder = os.environ.get("MESHBANDIT_DATA")
    if not folder:
        pytest.skip("set MESHBANDIT_DATA to the folder of reference data sets")
    return Path(folder).resolve()


def pytest_configure(config):
    """Keep whatever runs outside a test away from the user's own state folder, too."""
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ["XDG_STATE_HOME"] = folder.name


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory):
    """Each test has its own, for default state folders and the operator's token."""
    folder = tmp_path_factory.mktemp("state-home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder))
        yield folder / "meshbandit"


@pytest.fixture
def start(tmp_path):
    """Starts `meshbandit WORDS...` in the test's folder, and kills what is left at the end."""
    started = []

    def start(*words, **variables):
        started.append(Process(words, tmp_path, len(started), **variables))
        return started[-1]

    yield start
    for process in started:
        process.kill()
