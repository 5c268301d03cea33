"""The arithmetic of an open axis: its length in each tensor, and which elements an op reads along it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

Stage = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Length:
    """A function of the length of a region's input. A stage (a, b, c) takes n to (n * a + b) // c."""

    stages: tuple[Stage, ...] = ()

    def then(self, times: int = 1, plus: int = 0, over: int = 1) -> Length:
        if (times, plus, over) == (1, 0, 1):
            return self
        if self.stages:
            a, b, c = self.stages[-1]
            if c == 1:
                return Length((*self.stages[:-1], (a * times, b * times + plus, over)))
            if times == 1:
                return Length((*self.stages[:-1], (a, b + plus * c, c * over)))
        return Length((*self.stages, (times, plus, over)))

    def __call__(self, n: int) -> int:
        for a, b, c in self.stages:
            n = (n * a + b) // c
        return n

    @property
    def rate(self) -> Fraction:
        """Its elements for each of the input's."""
        return math.prod((Fraction(a, c) for a, _, c in self.stages), start=Fraction(1))

    @property
    def period(self) -> int:
        """When the input grows by this, every stage grows by a whole number."""
        return math.lcm(1, *(Length(self.stages[: end + 1]).rate.denominator for end in range(len(self.stages))))

    def excess_over(self, other: Length) -> set[int]:
        """Every value that the difference takes. The rates must be equal."""
        return {self(n) - other(n) for n in range(math.lcm(self.period, other.period))}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Length):
            return False
        return self.stages == other.stages or (self.rate == other.rate and self.excess_over(other) == {0})

    def __hash__(self) -> int:
        return hash(self(0))


@dataclass(frozen=True)
class Reach:
    """Element j of the result reads those i for which j * down + first <= i * up <= j * down + last."""

    first: int = 0
    last: int = 0
    down: int = 1
    up: int = 1

    def right_part(self, begin: int, end: int) -> tuple[int, int]:
        """The elements of the result that read only those from `begin` to before `end`."""
        return max(((begin - 1) * self.up - self.first) // self.down + 1, 0), -(
            (self.last - end * self.up) // self.down
        )

    def passes_end(self, source: Length, result: Length) -> bool:
        """Whether, at any length, the result's last element reads past the source's last."""
        period = math.lcm(source.period, result.period)
        return any(((result(n) - 1) * self.down + self.last) // self.up >= source(n) for n in range(period))


Dim = int | Length


@dataclass(frozen=True)
class Form:
    """A tensor's shape in a region."""

    dims: tuple[Dim, ...]
    zeros: frozenset[int] = frozenset()  # The open axes along which it is zero past its true end.

    @property
    def open(self) -> dict[int, Length]:
        return {axis: dim for axis, dim in enumerate(self.dims) if isinstance(dim, Length)}

    def at(self, n: int) -> list[int]:
        return [dim(n) if isinstance(dim, Length) else dim for dim in self.dims]


class Declined(Exception):
    """A node cannot join a region. The text says why, and follows the node's name."""
