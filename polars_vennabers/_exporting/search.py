"""Finding each row's step in SQL, by a tree of joins on integers.

A join on ranges would compare each row with every step, and one long CASE overwhelms planners.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from polars_vennabers._exporting.dialect import Spelling

_MAX_CHILDREN = 24


class Edge(NamedTuple):
    """Where a step starts: at the score, or just after it."""

    score: float
    is_closed: bool

    @classmethod
    def of(cls, first: float) -> "Edge":
        """Name a round score in place of the next float, and never an infinity."""
        before = math.nextafter(first, -math.inf)
        if first == math.inf or (math.isfinite(before) and len(repr(before)) < len(repr(first))):
            return cls(before, False)
        return cls(first, True)


class Node(NamedTuple):
    first_child: int
    edges: Sequence[Edge]


def levels(curves: list[list[Edge]]) -> list[list[Node]]:
    """Build a tree over each curve's edges, from the roots, which are numbered as the curves are.

    The children of the last level are the steps, numbered through all curves.
    """
    most = max(map(len, curves))
    depth = math.ceil(math.log(most, _MAX_CHILDREN))
    width = next(width for width in range(1, _MAX_CHILDREN + 2) if width**depth >= most)
    built = []
    for _ in range(depth):
        nodes, children = [], 0
        for edges in curves:
            starts = range(0, len(edges), width)
            nodes += [Node(children + at, edges[at + 1 : at + width]) for at in starts]
            children += len(edges)
        built.append(nodes)
        curves = [edges[::width] for edges in curves]
    return built[::-1]


def level(sql: "Spelling", name: str, nodes: list[Node], score: str) -> tuple[str, str]:
    """Give a level's table, and the number of the child that a score goes to."""
    width = max(len(node.edges) for node in nodes)

    columns: dict[str, Sequence[float | None]] = {
        "id": range(len(nodes)),
        "child": [node.first_child for node in nodes],
        "closed": [
            sum(edge.is_closed << bit for bit, edge in enumerate(node.edges)) for node in nodes
        ],
    }
    for bit in range(width):
        columns[f"e{bit}"] = [edges[bit].score if bit < len(edges) else None for _, edges in nodes]
    table = sql.numbers(f"venn_abers_{name}", columns)
    cases = "".join(
        f"\n    WHEN {score} > {name}.e{bit}"
        f" OR {score} = {name}.e{bit} AND ({name}.closed & {1 << bit}) > 0 THEN {bit + 1}"
        for bit in reversed(range(width))
    )
    return table, f"{name}.child + CASE{cases}\n    ELSE 0 END"
