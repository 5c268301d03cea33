from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from npuc import _native
from npuc._errors import UsageError
from npuc._options import Path
from npuc._paths import path_text

HtmlParts: TypeAlias = tuple[dict[str, str], list[str]]
"""The sections of a page by name, and the files that the page may not replace."""


class Report:
    """Shows as text when printed or at a prompt, and as HTML in a notebook."""

    def to_text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_text().rstrip("\n")

    def _repr_html_(self) -> str:
        return in_notebook(f"<pre>{html.escape(self.to_text())}</pre>")


class PageReport(Report):
    """A report that gives sections of the HTML page. Several make one page together."""

    def _html_parts(self) -> HtmlParts:
        raise NotImplementedError

    def to_html(self, *others: PageReport) -> str:
        """One page, which needs no other file, with this report and the others."""
        return _native.html_page(parts_of(self, *others))

    def save_html(self, path: Path, *others: PageReport) -> None:
        """Writes that page."""
        _native.save_html(parts_of(self, *others), path_text(path))

    def _repr_html_(self) -> str:
        return in_notebook(_native.html_body(parts_of(self)))


def parts_of(*reports: PageReport) -> list[HtmlParts]:
    for report in reports:
        if not isinstance(report, PageReport):
            raise UsageError(f"a page takes the results of npuc's functions, not {type(report).__name__}")
    return [report._html_parts() for report in reports]


def in_notebook(body: str) -> str:
    """Jupyter would typeset a name with dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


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
