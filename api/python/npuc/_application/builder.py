"""From planned regions to an application: confirms each, quantizes it, and measures the whole."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from npuc._application.calibrate import Compiled, calibration_pieces, compile_region, needs_quantizing
from npuc._application.confirm import confirm
from npuc._application.exact import SELECTORS
from npuc._application.graph import Node, is_random, subgraphs_of
from npuc._application.options import Settings
from npuc._application.partition import Partition
from npuc._application.plan import Plan
from npuc._application.region import DATA_DEPENDENT, Region
from npuc._application.rehearsal import PlainStage, Rehearsal, RunStage, descendants, matched_sqnr, worst_sqnr
from npuc._application.report import Reason, RegionReport
from npuc._application.samples import evenly
from npuc._application.steps import Step, plain_model, region_step
from npuc._application.trace import Trace
from npuc._application.work import Work
from npuc._drivers.run_application import Values, fitting_lengths, run_region
from npuc._errors import Error, UsageError
from npuc._options import Arrays
from npuc._progress import ProgressLine
from npuc._session import load

DEFAULT_GOAL_DB = 30
MOST_DB_ADDED = 30  # To a region's goal. 16 bits give little more.
SHORTFALL_DB = 2  # That is worth a second search, unless the user set the goal.
MOST_LEFT_TO_CPU = 0.1  # Of a region's work, before a scheme with no layer there is tried.
USELESS_DB = 15
MOST_GIVEN_UP = 0.5  # Of all the work.
MOST_BYTES_KEPT = 2**31
WORK_TO_SCORE = 1e11  # Multiply-adds.


@dataclass
class Stage:
    name: str
    nodes: list[Node]
    plain: PlainStage
    plan: Plan | None = None  # None on the CPU.
    compiled: Compiled | None = None
    sqnr_db: float | None = None
    note: str = ""
    cpu_ops: dict[str, str] = field(default_factory=dict)  # Nodes of a region that its device file leaves to the CPU.

    def step(self) -> Step:
        step: Step = {"kind": "cpu", "model": f"{self.name}.float.onnx", "reads": self.plain.reads}
        step["writes"] = self.plain.writes
        if (plan := self.plan) is not None:
            step |= region_step(plan.region, plan.sizes, plan.padded.masks)
            step["models"] = [f"{self.name}{f'.{i}' if i else ''}.onnx" for i in range(len(plan.sizes.sizes) or 1)]
            step["model"] = None if plan.always_fits else step["model"]
        return step


class Builder:
    def __init__(self, trace: Trace, work: Work, settings: Settings) -> None:
        self.trace, self.work, self.settings = trace, work, settings
        self.all_work = sum(map(sum, work.values()))
        self.stages: list[Stage] = []
        self.sqnr_db: float | None = None

    def build(self, partition: Partition, plans: dict[Region, Plan], samples: Sequence[Arrays]) -> None:
        self.reasons = dict(partition.reasons)
        self.add_stages(partition, plans)
        with ProgressLine("running the stages in float", self.settings.progress):
            self.rehearsal = Rehearsal([stage.plain for stage in self.stages], self.affordable(samples))
            for stage in self.stages:
                self.confirm(stage)
        kept = self.rehearsal.samples
        self.scored = evenly(kept, max(2, int(WORK_TO_SCORE * len(samples) / max(self.all_work, 1))))
        regions = [index for index, stage in enumerate(self.stages) if stage.plan is not None]
        judged = {index: self.judged_outputs([self.stages[index]]) for index in regions}
        share_db = 10 * math.log10(max(sum(map(bool, judged.values())), 1))  # They share the noise that is allowed.
        for index in regions:
            with ProgressLine(f"compiling {self.stages[index].name}", self.settings.progress):
                self.compile_for(index, judged[index], self.goal + share_db)
                self.win_back_from_cpu(index, self.goal + share_db)
                self.give_up_if_ruinous(index, judged[index])
        self.score()

    @property
    def goal(self) -> float:
        return DEFAULT_GOAL_DB if self.settings.target_sqnr is None else self.settings.target_sqnr

    def add_stages(self, partition: Partition, plans: dict[Region, Plan]) -> None:
        trace, graph = self.trace, self.trace.graph
        groups = [stage.nodes if isinstance(stage, Region) else stage for stage in partition.stages]
        copied = [name for name in graph.outputs if name in trace.constants or graph.producer.get(name) in trace.copied]
        wanted = {
            *graph.outputs,
            *(need for n in copied if n in graph.producer for need in trace.needs(graph.producer[n])),
        }
        written: list[list[str]] = []
        for nodes in reversed(groups):
            written.insert(0, [name for node in nodes for name in node.outputs if name in wanted])
            wanted.update(name for node in nodes for name in trace.needs(node))
        written[-1] += copied
        for part, nodes, outputs in zip(partition.stages, groups, written, strict=True):
            if outputs:
                follows_region = any(stage.plan for stage in self.stages)
                plain = PlainStage(plain_model(trace, nodes, outputs), self.settings.threads, follows_region)
                plan = plans[part] if isinstance(part, Region) else None
                self.stages.append(Stage(f"region-{len(self.stages) + 1}", nodes, plain, plan))

    def affordable(self, samples: Sequence[Arrays]) -> list[Arrays]:
        """What passes between the stages is kept for each sample, so there may be room for only some."""
        names = [name for stage in self.stages for name in stage.plain.writes if self.trace.is_tensor(name)]
        size = sum(self.trace.elements(name) * self.trace.dtype(name).itemsize for name in names)
        return evenly(samples, max(2, int(MOST_BYTES_KEPT / max(size, 1))))

    def leave_on_cpu(self, stage: Stage, reason: str) -> None:
        stage.plan = stage.compiled = stage.sqnr_db = None
        self.reasons |= dict.fromkeys(stage.nodes, reason)

    def confirm(self, stage: Stage) -> None:
        if stage.plan is not None:
            plain, samples = stage.plain, self.rehearsal.samples
            if (fault := confirm(stage.plan, plain.session, plain.reads, samples, self.settings.threads)) is not None:
                self.leave_on_cpu(stage, f"is in a region that could not be confirmed in float: {fault}")

    def judged_outputs(self, stages: Sequence[Stage]) -> list[str]:
        reached, selected = descendants(self.trace, (node for stage in stages for node in stage.nodes))
        return [name for name in self.trace.graph.outputs if name in reached - selected and self.trace.is_float(name)]

    def float_results(self, stage: Stage) -> list[str]:
        return [name for name in stage.plain.writes if self.trace.is_float(name)]

    def compile_for(self, index: int, outputs: list[str], goal: float) -> None:
        """The goal is for these outputs, with only this region quantized. Its own must be higher if errors grow."""
        stage, settings = self.stages[index], self.settings
        assert stage.plan is not None
        if not outputs or not settings.has_goal or not needs_quantizing(stage.plan, settings):
            self.compile(stage)
            return
        written = self.float_results(stage)
        gain = 0.0 if set(outputs) <= set(written) else self.rehearsal.gain_db(index, written, outputs, self.scored[:2])
        own = goal + max(gain, 0)
        for is_last in (False, True):
            own = round(min(own, self.goal + MOST_DB_ADDED), 1)
            self.compile(stage, target_sqnr=None if own == DEFAULT_GOAL_DB and settings.target_sqnr is None else own)
            if is_last or stage.compiled is None or (stage.compiled.sqnr_db or 0) < own:
                return
            # The search saw only pieces, and rounding is no white noise.
            found = worst_sqnr(outputs, self.scored, self.effect_of(index, stage))
            slack = SHORTFALL_DB if settings.target_sqnr is None else 0
            if found is None or found >= goal - slack or own >= self.goal + MOST_DB_ADDED:
                return
            own = (stage.compiled.sqnr_db or own) + goal - found

    def win_back_from_cpu(self, index: int, goal: float) -> None:
        """The search serves a region's worst result, at any price. What counts is the application's outputs."""
        stage, settings = self.stages[index], self.settings
        lost = self.share_of([node for node in stage.nodes if node.name in stage.cpu_ops])
        if stage.plan is None or not settings.has_goal or not needs_quantizing(stage.plan, settings):
            return
        if lost <= MOST_LEFT_TO_CPU * self.share_of(stage.nodes) or "cpu" in settings.layers.values():
            return
        reached, selected = descendants(self.trace, stage.nodes)
        outputs = [name for name in self.trace.graph.outputs if name in reached and self.trace.is_float(name)]
        for scheme in ("16a16w", "16a8w"):  # The widest that the target has.
            trial, reasons = replace(stage), dict(self.reasons)
            with suppress(UsageError):
                self.compile(trial, scheme=scheme, target_sqnr=None)
            self.reasons = reasons
            if trial.compiled is None or len(trial.cpu_ops) >= len(stage.cpu_ops):
                continue
            found = self.effect_of(index, trial)
            figures = [
                (matched_sqnr if name in selected else worst_sqnr)([name], self.scored, found) for name in outputs
            ]
            if (figure := min((-math.inf if each is None else each for each in figures), default=-math.inf)) >= goal:
                trial.note = (
                    f"note: all of it is {scheme}, at which the application's outputs have {figure:.1f} dB"
                    f"{', each row against the nearest' if selected.intersection(outputs) else ''}; "
                    f"to mend its worst result, {lost:.0%} of the work would go to the CPU"
                )
                self.stages[index] = trial
                return

    def effect_of(self, index: int, stage: Stage) -> list[Values]:
        """The results with only this region as the NPU runs it."""
        return self.rehearsal.with_stages({index: self.on_host(stage)}, self.scored)

    def give_up_if_ruinous(self, index: int, outputs: list[str]) -> None:
        """A pitch that is summed into a phase, say, can take no rounding at all. The rest is better off without it."""
        stage = self.stages[index]
        if stage.compiled is None or not self.settings.has_goal or self.share_of(stage.nodes) > MOST_GIVEN_UP:
            return
        if not set(outputs) <= set(stage.plain.writes):
            figure = worst_sqnr(outputs, self.scored, self.effect_of(index, stage))
            if figure is not None and figure < USELESS_DB:
                self.leave_on_cpu(stage, f"is in a region whose rounding leaves the outputs {figure:.1f} dB")

    def score(self) -> None:
        running = {index: self.on_host(stage) for index, stage in enumerate(self.stages) if stage.compiled}
        for index, run in running.items():
            stage = self.stages[index]
            stage.sqnr_db = worst_sqnr(self.float_results(stage), self.scored, list(map(run, self.scored)))
        if outputs := self.judged_outputs([self.stages[index] for index in running]):
            self.sqnr_db = worst_sqnr(outputs, self.scored, self.rehearsal.with_stages(running, self.scored))

    def compile(self, stage: Stage, **own: Any) -> None:
        assert stage.plan is not None
        samples = self.rehearsal.samples
        work = sum(sum(self.work.get(node, ())) for node in stage.nodes) * len(samples) / self.trace.samples
        try:
            data = calibration_pieces(stage.plan, stage.step(), samples, work)
            stage.compiled = compile_region(stage.plan, stage.name, data, self.settings, own)
        except Error as error:
            if isinstance(error, UsageError) or self.settings.is_strict or "encodings" in self.settings.quantize:
                raise
            self.leave_on_cpu(stage, f"is in a region that npuc could not compile: {str(error).splitlines()[0]}")
            return
        fallbacks = [decision for decision in stage.compiled.decisions if decision.kind == "fallback"]
        stage.cpu_ops = {name: decision.message for decision in fallbacks for name in decision.sources}
        heavy = [node.name for node in stage.nodes if node in self.work]
        if all(name in stage.cpu_ops for name in heavy):
            self.leave_on_cpu(stage, f"is in a region whose layers the NPU cannot run: {stage.cpu_ops[heavy[0]]}")

    def on_host(self, stage: Stage) -> RunStage:
        """With the NPU's floats in fp16, as `quantize` scores them."""
        assert stage.compiled is not None
        step, session = stage.step(), load(stage.compiled.compilation, precision="fp16", threads=self.settings.threads)

        def run(values: Values) -> Values:
            lengths = fitting_lengths(step, values)
            return stage.plain(values) if lengths is None else run_region(step, values, lengths, lambda model: session)

        return run

    # The report

    def share_of(self, nodes: Sequence[Node], runs: Sequence[int] | None = None) -> float:
        runs = range(self.trace.samples) if runs is None else runs
        return sum(self.work[node][run] for node in nodes if node in self.work for run in runs) / max(self.all_work, 1)

    def reason_for(self, node: Node) -> str | None:
        if is_random(node.proto):
            return "is random"
        if subgraphs_of(node.proto):
            return "is control flow"
        return DATA_DEPENDENT if node.op in SELECTORS and node not in self.reasons else self.reasons.get(node)

    def reasons_of(self, stage: Stage) -> list[Reason]:
        groups: dict[str, list[Node]] = defaultdict(list)
        for node in stage.nodes:
            if stage.plan is None and (reason := self.reason_for(node)) is not None:
                groups[reason].append(node)
            elif stage.plan is not None and node.name in stage.cpu_ops:
                groups[f"stays on the CPU: {stage.cpu_ops[node.name]}"].append(node)
        reasons = []
        for text, nodes in groups.items():
            nodes.sort(key=lambda node: -sum(self.work.get(node, ())))
            reasons.append(Reason(text, [node.name for node in nodes], nodes[0].proto.op_type, self.share_of(nodes)))
        return sorted(reasons, key=lambda reason: -reason.share)

    def report_of(self, stage: Stage) -> RegionReport:
        fields: dict[str, Any] = {"kind": "cpu"}
        if (plan := stage.plan) is not None and (compiled := stage.compiled) is not None:
            runs = range(self.trace.samples)
            lengths = plan.region.traced_lengths
            fitting = [run for run in runs if plan.region.kind != "buckets" or lengths[run] <= plan.sizes.sizes[-1]]
            # The quantizer warns of an input that is the same in every sample, as a mask often is.
            needless = ("data", "low-sqnr") if stage.note else ("data",)
            found = [each for each in compiled.decisions if each.kind == "warning" and each.topic not in needless]
            warnings = [str(replace(each, sources=each.sources[:1])) for each in found]
            fields = {
                "kind": plan.region.kind,
                "npu_share": self.share_of([node for node in stage.nodes if node.name not in stage.cpu_ops], fitting),
                "sizes": list(plan.sizes.sizes),
                "overlap": plan.sizes.sizes[0] - plan.sizes.hop if plan.sizes.hop else 0,
                "length_of": plan.region.reference and plan.region.reference[0],
                "always_fits": plan.always_fits,
                "scheme": compiled.scheme,
                "sqnr_db": stage.sqnr_db,
                "warnings": [*filter(None, [stage.note]), *dict.fromkeys(warnings)],
            }
        names, ports = [node.name for node in stage.nodes], (stage.plain.reads, stage.plain.writes)
        return RegionReport(stage.name, names, *ports, self.share_of(stage.nodes), self.reasons_of(stage), **fields)
