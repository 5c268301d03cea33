"""Rounds a matrix of weights so that its products change least: GPTQ, with a search for each block's scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

MOST_MULTIPLIER = 16  # A 4-bit weight times its block's multiplier fits 8 bits.
PANEL = 128  # Between panels of columns, the errors are fed back by one matrix product.
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Format:
    bits: int
    block: int = 0  # LPBQ: each run of this many inputs has a whole multiple of its row's scale.

    @property
    def most(self) -> int:
        return 2 ** (self.bits - 1) - 1

    @property
    def least(self) -> int:
        return -8 if self.bits == 4 else -self.most

    @property
    def stored_bits(self) -> float:
        return self.bits + (8 / self.block if self.block else 0)


@dataclass
class Rounded:
    format: Format
    integers: Tensor  # [outputs, inputs]
    scales: Tensor  # [outputs, blocks], or [outputs, 1]

    @property
    def stored_bytes(self) -> int:
        return int(self.integers.numel() * self.format.stored_bits / 8) + 4 * len(self.scales)

    def real(self) -> Tensor:
        blocks = self.integers.reshape(*self.scales.shape, -1)
        return (blocks * self.scales[..., None]).reshape(self.integers.shape)


def channel_scales(weight: Tensor, format: Format) -> Tensor:
    """At 4 bits it pays to clip the largest weights, for a finer step."""
    full = (weight.abs().amax(1, keepdim=True) / format.most).clamp(min=1e-12)
    if format.bits > 4:
        return full
    shares = torch.linspace(0.4, 1, 13)
    errors = []
    for share in shares:
        steps = weight / (full * share)
        errors.append((steps - steps.round().clamp(format.least, format.most)).square().sum(1) * share**2)
    return full * shares[torch.stack(errors).argmin(0)][:, None]


def round_to_nearest(weight: Tensor, format: Format) -> Rounded:
    parts = []
    for rows in weight.flatten(1).split(ROWS_AT_ONCE):
        scales = channel_scales(rows, format)
        parts.append(((rows / scales).round().clamp(format.least, format.most).to(integer_type(format)), scales))
    integers, scales = (torch.cat(each) for each in zip(*parts, strict=True))
    return Rounded(format, integers.reshape(weight.shape), scales)


def integer_type(format: Format) -> torch.dtype:
    return torch.int16 if format.bits == 16 else torch.int8


def min_pivot_order(hessian: Tensor, block: int) -> Tensor:
    """Takes next the input, or the block of them, that those before it predict best (Chen et al., 2025)."""
    left, order = torch.arange(len(hessian)), []
    while len(left):
        diagonal = hessian.diagonal().clone()
        factor = torch.zeros(min(PANEL // block * block or block, len(left)), len(left))
        allowed = torch.zeros(len(left), dtype=torch.bool)
        for step in range(len(factor)):
            if step % block == 0:
                first = int(diagonal.reshape(-1, block).sum(1).argmin()) * block
                allowed[first : first + block] = True
            pivot = int(torch.where(allowed, diagonal, torch.inf).argmin())
            row = hessian[pivot] - factor[:step, pivot] @ factor[:step]
            factor[step] = row / row[pivot].clamp(min=1e-30).sqrt()
            diagonal -= factor[step].square()
            diagonal[pivot] = torch.inf
            order.append(int(left[pivot]))
        kept = diagonal.isfinite()
        left, factor = left[kept], factor[:, kept]
        hessian = torch.addmm(hessian[kept][:, kept], factor.T, factor, alpha=-1)
    return torch.tensor(order)


class Feedback:
    """How much of each column's error the columns before it can make up for. Rounding goes from last to first."""

    def __init__(self, hessian: Tensor, format: Format) -> None:
        block = format.block or 1
        sizes = hessian.diagonal().reshape(-1, block)
        by_size = (sizes.argsort(stable=True) + block * torch.arange(len(sizes))[:, None])[sizes.sum(1).argsort()]
        orders = [by_size.flatten(), *([min_pivot_order(hessian, block)] if format.bits == 4 else [])]
        # The error that is left is in proportion to the sum of the pivots.
        factors = ((order, torch.linalg.cholesky(hessian[order][:, order])) for order in orders)
        self.order, factor = min(factors, key=lambda each: float(each[1].diagonal().square().sum()))
        self.pivots = factor.diagonal().square()
        self.shares = factor.div_(factor.diagonal().clone()).T.contiguous()  # [to, from]
        self.format = format

    def solve(self, rows: Tensor) -> Tensor:
        """rows @ inverse(hessian)"""
        half = torch.linalg.solve_triangular(self.shares, rows[:, self.order], upper=True, left=False) / self.pivots
        return torch.linalg.solve_triangular(self.shares.T, half, upper=False, left=False)[:, self.order.argsort()]

    def round_run(self, start: int, weights: Tensor, owed: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Rounds some neighbouring columns, [column, row], with each of several steps for a row, [choice, row].

        Gives the integers of each row's best choice, and that choice.
        """
        size, format = len(weights), self.format
        shares = self.shares[start : start + size, start : start + size].numpy()
        errors = (weights[:, None] / steps).flatten(1).numpy()
        wanted = ((weights + owed)[:, None] / steps).flatten(1).numpy()
        integers = wanted.copy()
        for column in reversed(range(size)):
            wanted[column] += shares[column, column + 1 :] @ errors[column + 1 :]
            integers[column] = wanted[column].round().clip(format.least, format.most)
            errors[column] -= integers[column]
        costs = self.pivots[start : start + size] @ torch.from_numpy(wanted - integers).square_()
        best = (costs.reshape(steps.shape) * steps.square()).argmin(0, keepdim=True)
        return torch.from_numpy(integers).reshape(size, *steps.shape).gather(1, best.expand(size, 1, -1))[:, 0], best

    def block_choices(self, peaks: Tensor, is_largest: Tensor) -> Tensor:
        """Multipliers around the one that fits the block's peak. Qualcomm's provider takes a row's largest as 16."""
        near = (peaks + torch.arange(-3, 3)[:, None]).floor().clamp(1, MOST_MULTIPLIER)
        return torch.where(is_largest, MOST_MULTIPLIER, near)

    def round_rows(self, weight: Tensor, row_scales: Tensor) -> tuple[Tensor, Tensor]:
        format, size = self.format, weight.shape[1]
        weights = weight.T[self.order]
        run = format.block or 32
        if format.block:
            peaks, largest = weights.abs().unflatten(0, (-1, run)).amax(1).max(0)
            unit = (peaks / (format.most + 1) / MOST_MULTIPLIER).clamp(min=1e-12)
            scales = torch.empty(size // run, len(weight))
        else:
            scales = row_scales.T
        integers, errors = torch.empty_like(weights), torch.empty_like(weights)
        panel = max(PANEL // run, 1) * run
        for first in reversed(range(0, size, panel)):
            last = min(first + panel, size)
            from_later = self.shares[first:last, last:] @ errors[last:]
            for start in reversed(range(first, last, run)):
                here = slice(start, end := min(start + run, size))
                owed = from_later[start - first : end - first] + self.shares[here, end:last] @ errors[end:last]
                steps = scales
                if format.block:
                    fitting = (weights[here] + owed).abs().amax(0) / (format.most + 0.5) / unit
                    steps = unit * self.block_choices(fitting, largest == start // run)
                integers[here], best = self.round_run(start, weights[here], owed, steps)
                errors[here] = weights[here] - integers[here] * steps.gather(0, best)
                if format.block:
                    scales[self.order[start] // run] = steps.gather(0, best)[0]
        return integers[self.order.argsort()].T.to(integer_type(format)), scales.T


def round_with_feedback(weight: Tensor, feedbacks: Sequence[Feedback]) -> Rounded:
    """Each feedback is for the next run of columns."""
    format, parts = feedbacks[0].format, []
    for rows in weight.split(ROWS_AT_ONCE):
        scales = torch.empty(0) if format.block else channel_scales(rows, format)
        runs = rows.split([len(each.order) for each in feedbacks], 1)
        integers, found = zip(
            *(each.round_rows(run, scales) for each, run in zip(feedbacks, runs, strict=True)), strict=True
        )
        parts.append((torch.cat(integers, 1), torch.cat(found, 1) if format.block else scales))
    return Rounded(format, *(torch.cat(each) for each in zip(*parts, strict=True)))
