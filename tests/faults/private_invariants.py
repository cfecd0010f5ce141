"""What must never leave a site of a private experiment, whatever the faults and the changes."""

import networkx as nx

from meshbandit._mesh.messages import unpack_request


class LeakWatcher:
    """Reads what is sent, as the receiver could. The watcher checks that a resend is the same."""

    def __init__(self):
        self._epochs = {}  # By experiment, agent and period: the epoch in which it was reported.
        self._reported = set()
        self._graphs = {}  # By experiment and epoch.

    def message_sent(self, site, number, epoch, body):
        experiment = site.core.experiments.by_number[number]
        if not experiment.config.private:
            return
        assert not _has_plain_totals(body), "a site's numbers were sent with no mask"
        if body["type"] == "totals":
            is_live = experiment.mesh.is_live
            assert not (is_live and any(body["spare"])), "a site told of its spare samples"
        if body["type"] == "period-totals":
            period, book = (
                tuple(body["period"]),
                experiment.tracker.sampler.books[body.get("metric", 0)],
            )
            if (number, site.key, period, book.metric) not in self._reported:
                self._reported.add((number, site.key, period, book.metric))
                _check_window(site, book, period)
            first = self._epochs.setdefault((number, site.key, period), epoch)
            assert first == epoch, "a period was put into a second sum, over other sites"

    def status_sent(self, site, data):
        experiments = site.core.experiments
        if experiments is None or not any(each.config.private for each in experiments):
            return
        for number, report in unpack_request(data).reports.items():
            is_bare = report.rewards is None and report.site_findings is None
            is_private = experiments.by_number[number].config.private
            assert is_bare or not is_private, "a report tells of one site's rewards"

    def directive_sent(self, hub):
        for experiment in hub.session.mesh.running():
            places = experiment.assignments
            if not (experiment.config.private and places):
                continue
            key = experiment.config.number, next(iter(places.values())).epoch
            if self._graphs.get(key) is not places:
                self._graphs[key] = places
                graph = nx.Graph({site: place.neighbours for site, place in places.items()})
                is_safe = len(graph) >= 3 and nx.is_biconnected(graph)
                assert is_safe, "an epoch began in which one member can unmask others"


def _has_plain_totals(body):
    blocks = body.get("totals", body).get("sum") or ()
    return not all(isinstance(block, bytes) for block in blocks)


def _check_window(site, book, period):
    own = book.periods.get(period)
    assert own is None or site.now >= own.closed_at + book.terms.window_seconds, (
        "a period was reported before its window had passed"
    )
