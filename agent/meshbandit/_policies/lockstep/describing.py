"""Makes the description of a lockstep policy, built in or a user's, from its class."""

from dataclasses import fields, is_dataclass, replace
from functools import partial

import numpy as np

from meshbandit._base import InputError
from meshbandit._config import PolicySettings
from meshbandit._policies import Description, Job, SimulatedGraph, Trial, read_options
from meshbandit._policies.description import Needs, Parameters, Simulator
from meshbandit._policies.lockstep.contexts import whole_mesh
from meshbandit._policies.lockstep.learner import LockstepLearner
from meshbandit._policies.lockstep.policy import Context, MakePolicy, Policy
from meshbandit._policies.lockstep.simulator import simulate_lockstep

_MIXING_FLAGS = ("mixing", "perron_beta")
_LONE_TRIAL_CELLS = 8_000  # A trial by itself costs about as much as a batch of this size.


def describe_lockstep(name: str, make: MakePolicy, *, is_checked: bool = False) -> Description:
    """``is_checked`` holds the policy to its contract in every round, which takes time."""
    return Description(
        name=name,
        learner=partial(LockstepLearner, make=make, is_checked=is_checked),
        simulator=Simulator(
            partial(simulate_lockstep, make=make, is_checked=is_checked), takes_changing_graph=True
        ),
        needs=Needs(mixing=True),
    )


def describe_plugin(name: str, kind: type[Policy]) -> Description:
    """The description of a user's own class."""
    if kind.settings_type is not None and not is_dataclass(kind.settings_type):
        raise InputError(f"--policy {name}: its settings_type must be a dataclass")

    def make(context: Context, *_: object) -> Policy:
        if kind.settings_type is not None:
            context = replace(context, settings=read_options(kind.settings_type, context.options))
        return kind(context)

    def rehearse(
        settings: PolicySettings, graph: SimulatedGraph, lambda2: float, arms: int, horizon: int
    ) -> Policy:
        return make(whole_mesh(graph, lambda2, settings, arms, horizon, 0, np.arange(1)))

    batched = describe_lockstep(name, make, is_checked=True)

    def simulate_apart(job: Job, trials: range) -> list[Trial]:
        return [batched.simulator.run(job, range(trial, trial + 1))[0] for trial in trials]

    apart = replace(
        batched.simulator, run=simulate_apart, trial_cells=lambda job: _LONE_TRIAL_CELLS
    )
    # A class may have a setting of its own with the name of one of these, and then keeps it.
    own = {each.name for each in fields(kind.settings_type)} if kind.settings_type else set()
    flags = () if own & set(_MIXING_FLAGS) else _MIXING_FLAGS
    return replace(
        batched,
        simulator=batched.simulator if vars(kind).get("batches_trials") else apart,
        parameters=Parameters(
            flags,
            conditions={"perron_beta": ("mixing", "perron")} if flags else {},
            options=kind.settings_type,
            takes_any_option=kind.settings_type is None,
        ),
        needs=Needs(
            mixing=True,
            edges=True,
            bounded_rewards=lambda settings: not kind.takes_gaussian_rewards,
            rehearse=rehearse,
        ),
    )
