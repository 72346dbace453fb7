"""A transfer's route as packets take it: ports and links in order, each with a virtual channel.

`routing.route` adds up what a transfer puts on each resource. Where it spreads the data, over the
ports of a memory or over equal paths, each share is a *strand* with one path of its own.

Channels keep the network free of deadlock, by never letting buffers wait for one another in a
circle. On a dimension-ordered path a packet changes channel where its ring wraps round, until it
turns. On any other path it takes a new channel at every step.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import Literal, NamedTuple

from comet_sim.machine.graph import Graph
from comet_sim.machine.legs import Leg, can_branch, legs_between
from comet_sim.machine.model import Machine, Network
from comet_sim.machine.routing import Choice, choice_of, leg_ports, leg_routers, stripes_between
from comet_sim.machine.shortest import ShortestPaths

# Where two routers have more equal paths than this, so many are picked, in proportion to shares.
MOST_PATHS = 32
# What routers do for a transfer with several targets or several sources, if anything.
Tree = Literal["", "multicast", "reduction"]
# One router's number for each end of a leg, or one chip's for each end of a path between chips.
_Ends = tuple[int, int]


class Step(NamedTuple):
    """One port or link of a path."""

    resource: int
    # The network that it belongs to or, for a port, leads to.
    network: int
    latency_cycles: float
    # On a dimension-ordered path: twice the number of its leg, and 1 more after a wrap link.
    # Otherwise -1.
    channel: int


class Strand(NamedTuple):
    """A share of a transfer's data, with its path from each source to each target."""

    share: float
    # Source by source, and for each of those target by target.
    paths: list[list[Step]]


# Paths that each take a share of some data. The shares add up to 1.
_Spread = list[tuple[float, list[Step]]]


def strands(
    machine: Machine, sources: tuple[int, ...], targets: tuple[int, ...], via: str
) -> tuple[Tree, list[Strand]]:
    """Whether routers copy or combine the data of a transfer, and its strands."""
    choice = choice_of(via)
    pairs = [(source, target) for source in sources for target in targets]
    tree = _tree(machine, pairs, choice, len(targets) > 1) if len(pairs) > 1 else ""
    spreads = [_spread(machine, pair, choice, tree) for pair in pairs]
    return tree, [Strand(*found) for found in _side_by_side(spreads)]


def _tree(machine: Machine, pairs: list[_Ends], choice: Choice, fans_out: bool) -> Tree:
    ways = (legs_between(machine, *pair, choice.plane, spread=False) for pair in pairs)
    crossed = {leg.network for way in ways for leg in way.legs if can_branch(machine, leg)}
    networks = [machine.networks[number] for number in crossed]
    if fans_out:
        return "multicast" if all(network.multicasts for network in networks) else ""
    return "reduction" if all(n.connection.reduction_support for n in networks) else ""


def _side_by_side(spreads: Sequence[_Spread]) -> list[tuple[float, list[list[Step]]]]:
    """Cuts the data wherever any of the spreads does, so that each piece has one path in each."""
    if all(len(spread) == 1 for spread in spreads):
        return [(1.0, [spread[0][1] for spread in spreads])]
    stops = [list(accumulate(share for share, _ in spread))[:-1] for spread in spreads]
    cuts = sorted({round(stop, 9) for own in stops for stop in own} - {0.0} | {1.0})
    found = []
    for start, stop in zip([0.0, *cuts], cuts, strict=False):
        places = [bisect_right(own, (start + stop) / 2) for own in stops]
        found.append((stop - start, [s[at][1] for s, at in zip(spreads, places, strict=True)]))
    return found


def _spread(machine: Machine, pair: _Ends, choice: Choice, tree: Tree) -> _Spread:
    """The paths from one source to one target."""
    here, there = (machine.memories[memory].position[0] for memory in pair)
    between = [(1.0, list[int]())]
    if here != there and not tree:
        between = _link_paths(machine.networks[-1].graph, (here, there), tree)
    found: _Spread = []
    for share, chip_path in between:
        legs = legs_between(machine, *pair, choice.plane, spread=False, chip_path=chip_path).legs
        each = [_leg(machine, leg, 2 * at, pair, choice, tree) for at, leg in enumerate(legs)]
        for part, pieces in _side_by_side(each):
            found.append((share * part, [step for piece in pieces for step in piece]))
    return found


def _leg(
    machine: Machine, leg: Leg, channel: int, pair: _Ends, choice: Choice, tree: Tree
) -> _Spread:
    """The paths of one leg, from the port at its start to the port at its end."""
    network, number = machine.networks[leg.network], leg.network
    stripes = stripes_between(len(leg.start.routers), len(leg.end.routers), choice.port)
    found = []
    for out, into in stripes:
        ends = leg_routers(machine, leg, choice, (out, into))
        left, entered = leg_ports(machine, leg, pair, choice, (out, into))
        # Data is read through a memory's inner bandwidths first, and written through them last.
        first = [Step(port, number, 0, channel) for port in reversed(left)]
        last = [Step(port, number, 0, channel + 1) for port in entered]
        ordered = ends[0] == ends[1] or network.graph.ordered_path(*ends) is not None
        for share, links in _link_paths(network.graph, ends, tree):
            steps = _link_steps(network, number, links, channel if ordered else -1)
            found.append((share / len(stripes), first + steps + last))
    return found


def _link_steps(network: Network, number: int, links: list[int], channel: int) -> list[Step]:
    graph = network.graph
    steps, wrapped, last_axis = [], False, 0
    for link in links:
        a, b, _, latency = graph.links[link]
        moves = [abs(x - y) for x, y in zip(graph.place(a), graph.place(b), strict=True)]
        axis = moves.index(max(moves))
        wrapped, last_axis = moves[axis] > 1 or (wrapped and axis == last_axis), axis
        own = channel + wrapped if channel >= 0 else -1
        steps.append(Step(network.first_link + link, number, latency, own))
    return steps


def _link_paths(graph: Graph, ends: _Ends, tree: Tree) -> list[tuple[float, list[int]]]:
    """The paths between two routers, each as its share of the data and its links in order."""
    if (links := graph.ordered_path(*ends)) is not None:
        return [(1.0, links)]
    if tree:
        return _tree_paths(graph, ends, inward=tree == "reduction")
    found = list(islice(graph.paths(*ends), MOST_PATHS + 1))
    if len(found) <= MOST_PATHS:
        return found
    shortest = graph.shortest_paths(ends[0], inward=False)
    fractions = ((number + 0.5) / MOST_PATHS for number in range(MOST_PATHS))
    return [(1 / MOST_PATHS, _toward_root(shortest, ends[1], at, True)[::-1]) for at in fractions]


def _tree_paths(graph: Graph, ends: _Ends, *, inward: bool) -> list[tuple[float, list[int]]]:
    """As `_link_paths`, where a router sends a given byte the same way whoever it is for."""
    leaf, root = ends if inward else ends[::-1]
    shortest = graph.shortest_paths(root, inward=inward)
    cuts = sorted({round(stop, 9) for _, _, stop in shortest.branches(leaf)} | {1.0})
    found = []
    for start, stop in zip([0.0, *cuts], cuts, strict=False):
        links = _toward_root(shortest, leaf, (start + stop) / 2, False)
        found.append((stop - start, links if inward else links[::-1]))
    return found


def _toward_root(shortest: ShortestPaths, router: int, fraction: float, anew: bool) -> list[int]:
    """The links that the byte at `fraction` of the data takes.

    With `anew`, each router divides what reaches it. Otherwise it divides the whole of the data.
    """
    links = []
    while router != shortest.root:
        hops = shortest.next_hops[router]
        starts = [0.0, *accumulate(hop.share for hop in hops[:-1])]
        at = bisect_right(starts, fraction) - 1
        if anew:
            fraction = (fraction - starts[at]) / hops[at].share
        links.append(hops[at].link)
        router = hops[at].router
    return links
