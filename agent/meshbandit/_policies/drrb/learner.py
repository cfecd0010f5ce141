"""Runs DRRB at one site. Beyond any lockstep policy, it names arms in traces."""

from typing import Any

from meshbandit._mesh.messages import Body
from meshbandit._policies.drrb.policy import NO_LABEL, Drrb
from meshbandit._policies.drrb.variants import make_drrb
from meshbandit._policies.learning import Host
from meshbandit._policies.lockstep import LockstepLearner
from meshbandit._serving import Source


class DrrbLearner(LockstepLearner):
    """Drives one agent's ``Drrb``."""

    policy: Drrb

    def __init__(self, host: Host, source: Source) -> None:
        super().__init__(host, source, make_drrb)

    def describe(self, body: Body) -> dict[str, Any]:
        fields = super().describe(body)
        arms = [self.host.config.arms[arm] for arm in self.policy.columns]
        labels = zip(arms, fields["labels"] or [], strict=False)
        return fields | {
            "estimates": dict(zip(arms, fields["estimates"], strict=True)),
            "labels": {arm: int(label) for arm, label in labels if label < NO_LABEL},
        }
