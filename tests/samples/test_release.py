"""Seeded runs give what release 0.2.0 gave, which 2/seeded-runs.json holds."""

import pytest
from support import summary_of

from samples import learned, seeded_run


@pytest.mark.parametrize("radius", ["paper", "tight"])
def test_a_seeded_drrb_run_gives_the_releases_result(radius, tmp_path):
    flags, expected = seeded_run(radius)
    assert expected["eliminated"]
    assert learned(summary_of("run", *flags, cwd=tmp_path)) == learned(expected)
