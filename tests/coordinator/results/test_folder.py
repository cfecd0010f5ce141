"""One result folder belongs to one command at a time."""

import pytest
from support import cli, hub

from meshbandit import InputError

SMALL = {"agents": 2, "arms": 2}


@pytest.mark.parametrize("command", [["simulate", "--trials", 1], ["reproduce", "--quick"]])
async def test_a_second_command_is_refused_a_folder_that_is_still_empty(tmp_path, command):
    out = tmp_path / "out"
    async with hub(tmp_path, out=str(out), **SMALL):
        done = cli(*command, "--out", out)
    assert done.returncode == 2 and "another command is" in done.stderr
    assert not any(out.iterdir())


async def test_a_resumed_run_holds_its_folder_too_and_frees_it_at_its_end(tmp_path):
    settings = {**SMALL, "out": str(tmp_path / "out")}
    for _ in "first", "resumed":
        async with hub(tmp_path, state=str(tmp_path / "state"), **settings):
            with pytest.raises(InputError, match="another command is"):
                async with hub(tmp_path, **settings):
                    pass
