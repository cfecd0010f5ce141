"""A mesh that runs for months lets go of what it no longer needs."""

import gc
import weakref

import pytest

from faults.shop import HOUR, Shop
from meshbandit._mesh.messages import EndExperiment


@pytest.mark.parametrize("policy", ["split", "tally", "drrb"])
def test_an_ended_experiment_frees_its_learner_with_no_collection_of_garbage(policy):
    shop = Shop(policy=[policy])
    shop.open(lambda *visit: None, per_hour=30)
    shop.wait(HOUR)
    hosts = [weakref.ref(site.experiment().host) for site in shop.sites]
    gc.disable()
    try:
        shop.command(EndExperiment("default", ["a"]))
        shop.wait(HOUR)
        assert [host() for host in hosts] == [None, None]
    finally:
        gc.enable()
