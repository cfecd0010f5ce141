"""The graphs that a spec such as ``ring:4`` describes. Sites take their places in order."""

import math
import random
from collections.abc import Callable, Sequence

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._stats import Integers
from meshbandit_coordinator._graphs.graph import Graph

FORMS = {
    "ring": "ring:D",
    "complete": "complete",
    "path": "path",
    "star": "star",
    "grid": "grid",
    "regular": "regular:D",
    "erdos-renyi": "erdos-renyi:P",
    "directed-ring": "directed-ring",
}
_DRAWS = 200


class _SpecError(Exception):
    """The cause alone. `generate` adds the spec."""


def generate(spec: str, sites: Sequence[str], seed: int) -> Graph:
    name, colon, argument = (part.strip() for part in spec.lower().partition(":"))
    try:
        if colon and ":" not in FORMS[name]:
            raise _SpecError(f"{name} takes no number")
        if name == "regular":
            degree = _degree(name, argument)
            draws = random.Random(seed)
            return _connected(sites, lambda: _regular(len(sites), degree, draws))
        if name == "erdos-renyi":
            chance = _chance(argument)
            generator = np.random.default_rng(seed % 2**64)
            return _connected(sites, lambda: _erdos_renyi(len(sites), chance, generator))
        return Graph.from_pairs(sites, _fixed(name, argument, len(sites)), name == "directed-ring")
    except _SpecError as error:
        raise InputError(f"--topology {spec}: {error}") from None


def _degree(name: str, argument: str) -> int:
    if not (argument.isdecimal() and len(argument) < 10 and int(argument) > 0):
        raise _SpecError(f"give each site's number of neighbours, as in {name}:4")
    return int(argument)


def _chance(argument: str) -> float:
    try:
        chance = float(argument)
    except ValueError:
        chance = math.nan
    if not 0 < chance <= 1:
        raise _SpecError("give the chance of a link, above 0 and at most 1, as in erdos-renyi:0.3")
    return chance


def _check_size(edges: float) -> None:
    if edges > limits.EDGES:
        raise _SpecError(f"that makes {edges:,.0f} edges, and the limit is {limits.EDGES:,}")


def _fixed(name: str, argument: str, count: int) -> Integers:
    sites = np.arange(count)
    match name:
        case "ring":
            degree = _degree(name, argument)
            if degree % 2 and degree < count - 1:
                raise _SpecError(
                    "half of a site's neighbours are on each side, so their number must be even; "
                    f"try ring:{degree + 1}"
                )
            return _complete(count) if degree >= count - 1 else _ring(count, degree // 2)
        case "directed-ring":
            return _ring(count, 1)
        case "complete":
            return _complete(count)
        case "path":
            return np.column_stack((sites[:-1], sites[1:]))
        case "star":
            return np.column_stack((np.zeros_like(sites[1:]), sites[1:]))
        case _:
            width = math.isqrt(count - 1) + 1
            across, down = sites[sites % width > 0], sites[width:]
            return np.column_stack((np.r_[across - 1, down - width], np.r_[across, down]))


def _complete(count: int) -> Integers:
    _check_size(count * (count - 1) // 2)
    return np.column_stack(np.triu_indices(count, 1))


def _ring(count: int, reach: int) -> Integers:
    _check_size(count * reach)
    starts = np.repeat(np.arange(count), reach)
    return np.column_stack((starts, (starts + np.tile(np.arange(1, reach + 1), count)) % count))


def _connected(sites: Sequence[str], draw: Callable[[], Integers]) -> Graph:
    for _ in range(_DRAWS):
        graph = Graph.from_pairs(sites, draw())
        if len(graph.parts()) == 1:
            return graph
    raise _SpecError(
        f"none of {_DRAWS} random graphs on {len(sites):,} sites was connected; raise the number"
    )


def _regular(count: int, degree: int, draws: random.Random) -> Integers:
    if degree >= count:
        raise _SpecError(f"{degree} neighbours each need at least {degree + 1} sites, not {count}")
    if count * degree % 2:
        raise _SpecError(f"with an odd number of sites ({count}) the neighbours must be even")
    _check_size(count * degree // 2)
    if degree == 2:  # Only a single cycle is connected, and few draws would give one.
        return np.array(draws.sample(range(count), count))[_ring(count, 1)]
    if 2 * degree < count:
        return _sparse_regular(count, degree, draws)
    # Pairing hardly ever succeeds when most links are present, so draw the absent ones.
    present = np.ones((count, count), dtype=bool)
    absent = np.sort(_sparse_regular(count, count - 1 - degree, draws), axis=1)
    present[absent[:, 0], absent[:, 1]] = False
    return np.argwhere(np.triu(present, 1))


def _sparse_regular(count: int, degree: int, draws: random.Random) -> Integers:
    import networkx

    edges = list(networkx.random_regular_graph(degree, count, seed=draws).edges)
    return np.array(edges, dtype=np.int64).reshape(-1, 2)


def _erdos_renyi(count: int, chance: float, generator: np.random.Generator) -> Integers:
    pairs = count * (count - 1) // 2
    _check_size(pairs * chance)
    # Step from one chosen pair to the next, so that the work follows the edges and not the pairs.
    steps = [np.array([-1])]
    while sum(block.sum() for block in steps) < pairs:
        steps.append(np.minimum(generator.geometric(chance, int(pairs * chance) + 16), pairs + 1))
    chosen = np.cumsum(np.concatenate(steps))[1:]
    chosen = chosen[chosen < pairs]
    pairs_before = np.cumsum(np.arange(count)) - np.arange(count)
    larger = np.searchsorted(pairs_before, chosen, side="right") - 1
    return np.column_stack((chosen - pairs_before[larger], larger))
