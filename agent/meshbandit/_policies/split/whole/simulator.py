"""Counts a finished log with no mesh. Nothing is random, and with no choices there is no regret."""

import numpy as np

from meshbandit._mesh.masking import as_words
from meshbandit._policies import Job, Prediction, Trial, tree_bytes
from meshbandit._policies.split.findings import rules_of
from meshbandit._policies.split.whole.answer import answer_from, findings_at
from meshbandit._policies.split.whole.learner import LogAnswer, LogTotals
from meshbandit._policies.split.whole.parts import log_part


def count_whole(job: Job) -> Trial:
    cells = np.arange(job.agents * job.arms).reshape(job.agents, job.arms)
    logs, rules = [job.rewards.summed(own) for own in cells], rules_of(job.policy)
    parts = (
        log_part(site, job.agents, log, job.rates[site], job.launch)
        for site, log in enumerate(logs)
    )
    total = sum(parts, np.array(0))
    answer = answer_from(total, job.agents, job.arms, rules, job.launch)
    listened_to = len(set(job.graph.trees()[1].tolist())) - 1
    return Trial(
        view=answer.view,
        error_bound=rules.delta,
        regret=np.zeros((job.agents, len(job.slots))),
        pulls=np.array([log.metrics[0].counts.sum(axis=0) for log in logs]),
        rounds=1,
        sends=job.agents - 1 + listened_to,
        messages=2 * (job.agents - 1),
        requests=answer.findings.standing.requests,
        findings=answer.findings,
        site_findings=[
            findings_at(log, answer.view, job.agents, rules, job.launch) for log in logs
        ],
        ran_out=answer.view.needs_more,
        bytes=tree_bytes(
            2 * (job.agents - 1), [(LogTotals(0, (as_words(total),)), LogAnswer(answer))]
        ),
    )


def predict_whole(job: Job) -> Prediction:
    trial = count_whole(job)
    return Prediction(
        trial.view.decided_at if trial.view else None, trial.messages, 0.0, trial.messages
    )
