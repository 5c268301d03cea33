from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from npuc import _native


class Report:
    """Shows its text when printed, and at a prompt or in a notebook."""

    def to_text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_text().rstrip("\n")


DecisionKind = Literal["rewrite", "declined", "repair", "fallback", "mend", "warning"]


@dataclass(frozen=True)
class Decision:
    """One thing that npuc did, or noticed."""

    kind: DecisionKind
    topic: str  # the pass, the rule or the kind of warning
    sources: list[str]  # the model's nodes that it concerns
    message: str

    def __str__(self) -> str:
        nodes = f" {_native.printable(', '.join(self.sources))}" if self.sources else ""
        return f"{self.kind} [{self.topic}]{nodes}: {self.message}"


def to_decisions(rows: Iterable[tuple[DecisionKind, str, list[str], str]]) -> list[Decision]:
    return [Decision(*row) for row in rows]
