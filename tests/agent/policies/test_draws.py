"""A policy's random numbers, which are drawn ahead."""

import numpy as np
import pytest

from meshbandit._policies.lockstep.draws import UniformsAhead
from meshbandit._stats import Purpose, streams, uniform


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("step", [0, 1, 2, 7])
def test_a_draw_depends_only_on_its_index(first, step):
    own = streams(0, Purpose.LINK, np.arange(3), 0, 0)
    ahead = UniformsAhead(own, (3,))
    for index in [*(first + step * turn for turn in range(600)), 1, 0]:
        assert ahead.draw(index).tolist() == uniform(own, index).tolist()
