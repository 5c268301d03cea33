"""The file of recorded verdicts, which lets the quick tests hold the rules to Qualcomm's compiler without it."""

from __future__ import annotations

from collections import defaultdict
from enum import StrEnum

from bench.qualcomm.corpus import ARCHS
from tests.acceptance.command import ROOT

PATH = ROOT / "tests" / "target" / "qualcomm_verdicts.txt"


class Ruling(StrEnum):
    LEGAL = "+"
    ILLEGAL = "-"
    ILLEGAL_MISCOMPUTED = "w"
    TOO_STRICT = "s"
    LEGAL_MISCOMPUTED = "W"
    TOO_LENIENT = "!"
    NOT_JUDGED = "."

    @property
    def npuc_calls_it_legal(self) -> bool:
        return self in (Ruling.LEGAL, Ruling.LEGAL_MISCOMPUTED, Ruling.TOO_LENIENT)


MEANINGS = {
    Ruling.LEGAL: "npuc calls it legal, and the compiler accepts it",
    Ruling.LEGAL_MISCOMPUTED: "npuc calls it legal, the compiler accepts it, and the simulator is far off",
    Ruling.TOO_LENIENT: "npuc calls it legal, and the compiler refuses it",
    Ruling.ILLEGAL: "npuc uses the CPU, and the compiler refuses it",
    Ruling.ILLEGAL_MISCOMPUTED: "npuc uses the CPU; the compiler accepts it, but the simulator is far off",
    Ruling.TOO_STRICT: "npuc uses the CPU, yet the compiler accepts it",
    Ruling.NOT_JUDGED: "not judged",
}

Rulings = dict[tuple[str, str], list[Ruling]]  # by graph and flavour, one for each of ARCHS


def write(rulings: Rulings, versions: dict[str, str]) -> None:
    header = [
        "Written by scripts/judge.sh --record, with " + " and ".join(" ".join(pair) for pair in versions.items()),
        f"A graph, then for each flavour the verdict on npuc's emitted ONNX for {', '.join(ARCHS)}:",
        *(f"  {ruling}  {meaning}" for ruling, meaning in MEANINGS.items()),
    ]
    rows = defaultdict(list)
    for (name, flavour), marks in rulings.items():
        rows[name].append(f"{flavour}:{''.join(marks)}")
    lines = [f"# {line}" for line in header] + [" ".join([name, *cells]) for name, cells in rows.items()]
    PATH.write_text("\n".join(lines) + "\n")


def read() -> Rulings:
    rows = (line.split() for line in PATH.read_text().splitlines() if not line.startswith("#"))
    cells = ((name, *cell.split(":")) for name, *rest in rows for cell in rest)
    return {(name, flavour): [Ruling(mark) for mark in marks] for name, flavour, marks in cells}
