"""The four answers, as Markdown."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from bench.qualcomm.corpus import ARCHS, MEASURED_ARCH, SCHEMES
from bench.qualcomm.trial import Trial, least_right_db
from bench.qualcomm.verdicts import MEANINGS, Ruling


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [" | ".join(map(str, row)) for row in [header, ["---"] * len(header), *rows]]
    return f"## {title}\n\n" + "".join(f"| {line} |\n" for line in lines)


def of_group(trials: list[Trial], group: str, arch: str = MEASURED_ARCH) -> list[Trial]:
    return [trial for trial in trials if trial.name.startswith(f"{group}/") and trial.arch == arch]


def rulings(trials: list[Trial]) -> str:
    counts = Counter((trial.ruling, trial.arch) for trial in trials)
    rows = (
        [meaning, *(counts[ruling, arch] for arch in ARCHS)]
        for ruling, meaning in MEANINGS.items()
        if ruling is not Ruling.NOT_JUDGED
    )
    return table("Verdicts on the emitted ONNX", ["", *ARCHS], rows)


def strict_rules(trials: list[Trial]) -> str:
    graphs: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.ruling is Ruling.TOO_STRICT:
            graphs["fp16" if "fp16" in trial.broken_rules else " ".join(sorted(trial.broken_rules))].append(trial)
    rows = (
        [rule, len(found), " ".join(list(dict.fromkeys(t.name for t in found))[:8])] for rule, found in graphs.items()
    )
    return table("Rules that are stricter than the compiler", ["Rule", "Graphs", "Such as"], rows)


def before_and_after(trials: list[Trial]) -> str:
    def is_right(trial: Trial, decibels: float | None) -> bool:
        return decibels is not None and decibels >= least_right_db(trial.flavour)

    rows = []
    for group in ("model", "case"):
        for arch in ARCHS:
            if found := [trial for trial in of_group(trials, group, arch) if trial.accepted_before is not None]:
                taken = [sum(bool(t.accepted_before) for t in found), sum(t.accepted_after for t in found)]
                right = [sum(is_right(t, t.before_db) for t in found), sum(is_right(t, t.after_db) for t in found)]
                rows.append([group, arch, len(found), *taken, *(["", ""] if group == "model" else right)])
    header = ["Group", "Arch", "Files", "Taken before", "Taken after", "And right, before", "And right, after"]
    return table("Taken whole, before and after npuc", header, rows)


def steps_by_op(trials: list[Trial]) -> str:
    worst: dict[str, dict[str, float]] = defaultdict(dict)
    for trial in of_group(trials, "op"):
        if trial.ruling.npuc_calls_it_legal and trial.steps is not None:
            row = worst[trial.name.removeprefix("op/").split(".")[0]]
            row[trial.flavour] = max(row.get(trial.flavour, 0), trial.steps)
    rows = ([op, *(round(row[f]) if f in row else "" for f in ("u8", "u16"))] for op, row in sorted(worst.items()))
    return table(f"The simulator against the interpreter on {MEASURED_ARCH}, in steps", ["Op", "8-bit", "16-bit"], rows)


def sqnr_by_model(trials: list[Trial]) -> str:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for trial in of_group(trials, "model"):
        figure = "not run" if trial.after_db is None else f"{trial.after_db:.1f}"
        verdicts = ("taken" if taken else "refused" for taken in (trial.accepted_before, trial.accepted_after))
        cells[trial.name.removeprefix("model/")][trial.flavour] = f"{', '.join(verdicts)}, {figure}"
    rows = ([name, *(row.get(scheme, "") for scheme in SCHEMES)] for name, row in cells.items())
    return table(f"Models on {MEASURED_ARCH}: before, after, and SQNR in dB", ["Model", *SCHEMES], rows)


def report(trials: list[Trial]) -> str:
    sections = (rulings, strict_rules, before_and_after, steps_by_op, sqnr_by_model)
    return "\n".join(section(trials) for section in sections)
