"""A few seeded inputs for each target, so that the harnesses keep up with the code."""

from collections import Counter
from importlib import import_module
from random import Random

import pytest

from fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_inputs_are_refused_or_taken_and_raise_nothing(name):
    target, random = import_module(f"fuzz.{name}"), Random(0)
    seeds = target.seeds()
    sound = Counter(map(target.run, random.sample(seeds, 20)))
    damaged = Counter(target.run(target.mutate(random.choice(seeds), random)) for _ in range(60))
    assert sound["accepted"] >= 15
    assert damaged["refused"] >= 10 and damaged["accepted"] >= 3
