"""The weights W with which agents average their estimates, and how quickly they agree."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from meshbandit._base import InputError, quoted
from meshbandit._stats import Floats
from meshbandit_coordinator._graphs.graph import Graph

if TYPE_CHECKING:  # It is slow to load, and a run that does not gossip needs only λ₂.
    from scipy.sparse import csr_array

# Work is counted in multiplications, never in seconds, so that results repeat on any machine.
_CONSENSUS_WORK = 2 * 10**9
_ITERATION_WORK = 10**10
_STEP_WORK = 20_000  # What one step of a loop costs, however small its arrays are.

_DENSE_SITES = 1_024
_SMALL_SITES = 32  # Up to here, dense products cost less than loading scipy.
_BALANCE = 1e-12  # How far from 1 a row or column of W may sum.
_PRINTED = 0.0101  # How far a weight that was rounded for print may be from what it stands for.
_ROUNDING = 1e-14  # Added to λ₂, so that rounding cannot leave it too small.
_LEAST_GAP = 1e-12
_NEGLIGIBLE_TAIL = 1e-6


@dataclass(frozen=True, eq=False)
class Mixing:
    """A doubly stochastic W, whose row is the receiver and whose column is the sender."""

    graph: Graph
    on_arcs: Floats  # In the order of `graph.arcs`.
    diagonal: Floats

    @property
    def is_circulant(self) -> bool:
        """Whether every row is the first one, rotated."""
        is_even = self.graph.weights is None or len(np.unique(self.on_arcs)) <= 1
        return is_even and self.graph.circulant

    def row(self, site: int) -> Floats:
        senders, receivers = self.graph.arcs.T
        own = slice(*np.searchsorted(receivers, [site, site + 1]))
        weights = np.zeros(len(self.diagonal))
        weights[senders[own]], weights[site] = self.on_arcs[own], self.diagonal[site]
        return weights

    def dense(self) -> Floats:
        return np.array([*map(self.row, range(len(self.diagonal)))])

    @cached_property
    def matrix(self) -> csr_array:
        """With the diagonal always stored."""
        from scipy.sparse import csr_array

        own = np.arange(len(self.diagonal))
        senders, receivers = (np.concatenate((ends, own)) for ends in self.graph.arcs.T)
        entries = np.concatenate((self.on_arcs, self.diagonal))
        matrix = csr_array((entries, (receivers, senders)), shape=(len(own), len(own)))
        matrix.sort_indices()
        return matrix

    @cached_property
    def lambda2(self) -> float:
        """The 2-norm of W − 1/N, rounded up."""
        return _deviation_norm(self) + _ROUNDING

    @cached_property
    def consensus_error(self) -> float:
        """An upper bound on c = ½ maxⱼ Σₖ ‖row j of Wᵏ − 1/N‖₁, summed from k = 0.

        An estimate from n samples a site is within c/n of the average of all samples. Terms are
        summed as far as the work allows, and the rest are bounded by ½√N·λ₂ᵐ/(1 − λ₂).
        """
        count = len(self.diagonal)
        rows = 1 if self.is_circulant else count
        block = max(1, 2**17 // count)  # This many rows at a time stay in the processor's cache.
        whole_tail = math.sqrt(count) / (2 * (1 - self.lambda2))
        needed = math.log(_NEGLIGIBLE_TAIL / whole_tail) / math.log(max(self.lambda2, _ROUNDING))
        work = rows * (len(self.on_arcs) + 4 * count) + math.ceil(rows / block) * _STEP_WORK
        terms = min(math.ceil(needed), _CONSENSUS_WORK // work)
        transposed = self.dense().T if count <= _SMALL_SITES else self.matrix.T.tocsr()
        largest = 0.0
        for first in range(0, rows if terms else 0, block):
            deviations = np.eye(count, min(block, rows - first), -first) - 1 / count
            sums = np.zeros(deviations.shape[1])
            for _ in range(terms):
                sums += np.abs(deviations).sum(axis=0)
                deviations = transposed @ deviations
            largest = max(largest, float(sums.max()))
        return largest / 2 + whole_tail * self.lambda2**terms


def build_mixing(
    graph: Graph,
    kind: Literal["metropolis", "perron", "given"] = "metropolis",
    beta: float | None = None,
) -> Mixing:
    """Weights on the graph's arcs. `beta` is the β of Perron's I − βL (appendix B)."""
    if beta is not None and kind != "perron":
        raise InputError("--perron-beta is used only with --mixing perron")
    graph.require_connected("the graph")
    if kind == "metropolis":
        mixing, advice = _metropolis(graph), "use a graph with more links"
    elif kind == "perron":
        mixing, advice = _perron(graph, beta), "use a smaller --perron-beta, or --mixing metropolis"
    else:
        mixing, advice = _given(graph), "leave each site some weight of its own"
    if mixing.lambda2 > 1 - _LEAST_GAP:
        raise InputError(
            f"the weights do not mix: λ₂ is 1, so the estimates would never agree; {advice}"
        )
    return mixing


def _metropolis(graph: Graph) -> Mixing:
    (senders, receivers), degrees = graph.arcs.T, graph.neighbour_counts
    if not graph.directed:
        return _keeping_the_rest(graph, 1 / (1 + np.maximum(degrees[senders], degrees[receivers])))
    rows, columns = _sinkhorn(Mixing(graph, np.ones(len(senders)), np.ones(len(degrees))).matrix)
    return Mixing(graph, rows[receivers] * columns[senders], rows * columns)


def _perron(graph: Graph, beta: float | None) -> Mixing:
    """In a graph with no weights, every edge weighs 1."""
    weights = np.ones(len(graph.arcs)) if graph.weights is None else graph.weights
    weights = _checked(graph, weights, "perron")
    degree = float(_taken(graph, weights).max())
    if beta is None:
        beta = 1 / (degree + (weights.max() if len(weights) else 1))
    elif not (beta > 0 and beta * degree <= 1 + _ROUNDING):
        raise InputError(
            f"--perron-beta {beta:g}: it must be above 0 and at most 1/{degree or 1:g}, one over "
            "the largest number of neighbours or sum of edge weights, or some weight is negative"
        )
    return _keeping_the_rest(graph, beta * weights)


def _given(graph: Graph) -> Mixing:
    if graph.weights is None:
        raise InputError("--mixing given needs a --topology file whose edges have weights")
    weights = _checked(graph, graph.weights, "given")
    taken = _taken(graph, weights)
    own = np.maximum(1 - taken, 0) if graph.loop_weights is None else graph.loop_weights
    total = taken + np.where(np.isnan(own), np.maximum(1 - taken, 0), own)
    if (is_off := (taken > 1 + _BALANCE) | (np.abs(total - 1) > _PRINTED)).any():
        site = int(is_off.argmax())
        raise InputError(
            f"--mixing given: the weights of {quoted(graph.sites[site])} add up to "
            f"{total[site]:.13g}, and must add up to 1; --mixing perron scales any weights"
        )
    return _keeping_the_rest(graph, weights)


def _checked(graph: Graph, weights: Floats, kind: str) -> Floats:
    """Refuse weights that cannot be those of a doubly stochastic matrix, at any scale."""
    for is_bad, fault in (
        (np.isnan(weights), "has no weight that is a number"),
        (np.isinf(weights), "has several weights that differ"),
        (weights < 0, "has a negative weight"),
    ):
        if is_bad.any():
            ends = (quoted(graph.sites[site]) for site in graph.arcs[is_bad.argmax()])
            raise InputError(f"--mixing {kind}: the edge between {' and '.join(ends)} {fault}")
    taken = _taken(graph, weights)
    given = np.bincount(graph.arcs[:, 0], weights, minlength=len(taken))
    if (is_off := np.abs(given - taken) > _BALANCE * taken.max()).any():
        site = int(is_off.argmax())
        raise InputError(
            f"--mixing {kind} needs a balanced graph, or the agents would estimate the wrong mean, "
            f"but the edges into {quoted(graph.sites[site])} weigh {taken[site]:.13g} and those "
            f"out of it {given[site]:.13g}; --mixing metropolis balances any graph"
        )
    return weights


def _taken(graph: Graph, weights: Floats) -> Floats:
    """By site, the sum of the weights of the arcs into it."""
    return np.asarray(np.bincount(graph.arcs[:, 1], weights, len(graph.sites)), np.float64)


def _keeping_the_rest(graph: Graph, weights: Floats) -> Mixing:
    return Mixing(graph, weights, np.maximum(1.0 - _taken(graph, weights), 0.0))


def _sinkhorn(pattern: csr_array) -> tuple[Floats, Floats]:
    """Factors that make rows and columns sum to 1. A W that is only close finds a wrong mean."""
    transposed = pattern.T.tocsr()
    column_sums = transposed @ np.ones(pattern.shape[0])
    sweeps = _ITERATION_WORK // (4 * pattern.nnz + _STEP_WORK)
    with np.errstate(all="ignore"):
        for _ in range(sweeps):
            columns = 1 / column_sums
            rows = 1 / (pattern @ columns)
            column_sums = transposed @ rows
            error = np.abs(columns * column_sums - 1).max()
            if error <= _BALANCE / 2:
                return rows, columns
            if not np.isfinite(error):
                break
    raise InputError(
        f"the directed graph's weights could not be balanced to within {_BALANCE:g} in {sweeps:,} "
        "sweeps, so the agents would estimate the wrong mean; make more of its links two-way"
    )


def _deviation_norm(mixing: Mixing) -> float:
    graph, count = mixing.graph, len(mixing.diagonal)
    if mixing.is_circulant:
        return float(np.abs(np.fft.fft(mixing.row(0) - 1 / count)).max())
    if count > _DENSE_SITES:
        return _lanczos_norm(mixing.matrix)
    deviation = mixing.dense() - 1 / count
    if graph.directed or not np.array_equal(deviation, deviation.T):
        return float(np.linalg.norm(deviation, 2))
    return float(np.abs(np.linalg.eigvalsh(deviation)).max())


def _lanczos_norm(matrix: csr_array) -> float:
    """The root of the largest eigenvalue of WᵀW − 1/N, plus its residual.

    On a long path the top eigenvalues lie 1e-7 apart. ARPACK's restarts then take minutes, and
    its shift-invert mode fills the memory on well-linked graphs. The plain recurrence suits both.
    """
    from scipy.linalg import eigh_tridiagonal

    transposed = matrix.T.tocsr()
    vector = np.random.default_rng(0).standard_normal(matrix.shape[0])
    vector -= vector.mean()
    vector /= math.sqrt((vector * vector).sum())
    previous = np.zeros_like(vector)
    diagonal: list[float] = []
    couplings = [0.0]
    bound, next_check = 1.0, 50
    steps = _ITERATION_WORK // (2 * matrix.nnz + 10 * len(vector))
    for step in range(1, steps + 1):
        image = transposed @ (matrix @ vector) - couplings[-1] * previous
        diagonal.append(float((image * vector).sum()))
        image -= diagonal[-1] * vector
        image -= image.mean()
        couplings.append(math.sqrt((image * image).sum()))
        if step in (next_check, steps) or couplings[-1] < _LEAST_GAP:
            values, vectors = eigh_tridiagonal(
                diagonal, couplings[1:-1], select="i", select_range=(step - 1, step - 1)
            )
            residual = couplings[-1] * abs(vectors[-1, 0])
            bound = values[0] + residual
            if residual < 1e-7 * abs(1 - values[0]) + _LEAST_GAP:
                break
            next_check = step + step // 10
        previous, vector = vector, image / couplings[-1]
    return math.sqrt(max(bound, 0.0))
