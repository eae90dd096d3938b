"""Markdown tables and a chart of a run."""

import dataclasses
import itertools
import pathlib
import re
import statistics

import numpy as np
import torch
from matplotlib import figure, rc_context, ticker

from bench import machine, measuring
from bench.arithmetic import Timing
from bench.cases import PEERS
from bench.measuring import Comparison

# The least that is wanted of the two geometric means, and of any one case.
BENCHMARK_TARGET, SWEEP_TARGET, FLOOR = 2.5, 2, 0.8


@dataclasses.dataclass(frozen=True)
class Run:
    """What was measured."""

    benchmark: list[Timing]
    limits: machine.Limits | None  # None if there is no case of the benchmark.
    sweep: list[Timing]
    round_trip: float  # In seconds.
    comparisons: list[Comparison]


def progress(timing: Timing) -> str:
    times = ", ".join(f"{name} {timing.median(name) * 1e3:.2f}" for name in timing.samples)
    return f"{timing.case.name}: {timing.ratio:.2f}x ({times} ms)"


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def code(name: str) -> str:
    return "`" + name.replace("|", r"\|") + "`"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def arithmetic_row(timing: Timing, limits: machine.Limits) -> list[str]:
    def milliseconds(contestant: str) -> str:
        if contestant not in timing.samples:
            return ""
        samples = timing.samples[contestant]
        spread = f" ({measuring.spread(samples):.0%})" if len(samples) > 1 else ""
        return number(timing.median(contestant) * 1e3) + spread

    case = timing.case
    share = 0.0
    if case.flops is not None:
        least = limits.least_seconds(timing.read, timing.written, case.flops)
        share = least / timing.median("tensord")
    times = [milliseconds(name) for name in ("tensord", *PEERS, "torch.compile")]
    of_limit = "" if case.flops is None else f"{share:.0%}"
    return [code(case.name), *times, f"{timing.ratio:.2f}", of_limit]


def verdict(target: float, missed: bool) -> str:
    return f"{target:g}, {'**missed**' if missed else 'met'}"


def comparison_row(row: Comparison) -> list[str]:
    ours = number(row.tensord) + ("" if row.spread is None else f" ({row.spread:.0%})")
    peer = f"{row.peer_name}: {number(row.peer)}" if row.peer_name else ""
    target = "" if row.target is None else verdict(row.target, row.missed)
    return [code(row.name), row.unit, ours, peer, number(row.ratio), target]


def named_ratio(timing: Timing) -> str:
    name = timing.case.name.removeprefix(f"sweep/{timing.case.family}/")
    return f"{code(name)} {timing.ratio:.2f}"


def summary_row(label: str, timings: list[Timing], target: float | None = None) -> list[str]:
    mean = statistics.geometric_mean(timing.ratio for timing in timings)
    ranked = sorted(timings, key=lambda timing: timing.ratio)
    goal = "" if target is None else verdict(target, mean < target)
    extremes = named_ratio(ranked[-1]), named_ratio(ranked[0])
    return [label, str(len(timings)), f"{mean:.2f}", goal, *extremes]


def summary(run: Run) -> str:
    rows = [summary_row("the benchmark", run.benchmark, BENCHMARK_TARGET)] if run.benchmark else []
    if run.sweep:
        rows.append(summary_row("the sweep", run.sweep, SWEEP_TARGET))
    for family, timings in itertools.groupby(run.sweep, lambda timing: timing.case.family):
        rows.append(summary_row(code(f"sweep/{family}/"), list(timings)))
    return table(["ratios of", "cases", "geometric mean", "target", "best", "worst"], rows)


def races(timings: list[Timing]) -> str:
    rows = [
        [
            code(timing.case.name),
            number(timing.median("tensord") * 1e3),
            f"{timing.peer}: {number(timing.median(timing.peer) * 1e3)}",
            f"{timing.ratio:.2f}",
        ]
        for timing in timings
    ]
    return table(["case", "tensord, ms", "faster peer, ms", "ratio"], rows)


def laggards(run: Run) -> str:
    slow = [
        timing
        for timing in run.benchmark + run.sweep
        if timing.median(timing.peer) < FLOOR * (timing.median("tensord") - 2 * run.round_trip)
    ]
    rule = (
        f"below {FLOOR} of the faster peer once two empty round trips, of "
        f"{run.round_trip * 1e3:.2f} ms each, are taken from tensord's time"
    )
    return f"These cases are {rule}:\n\n{races(slow)}" if slow else f"No case is {rule}."


def setting(limits: machine.Limits) -> str:
    return (
        f"{machine.cpu('model name')} (family {machine.cpu('cpu family')}), "
        f"{limits.instruction_set}, {machine.THREADS} threads. It reads "
        f"{limits.read_bytes / 1e9:.0f} GB/s, copies {limits.copied_bytes / 1e9:.0f} GB/s and "
        f"peaks at {limits.f32_flops / 1e9:.0f} GFLOPS in f32.\n"
        f"NumPy {np.__version__}, PyTorch {torch.__version__.partition('+')[0]}. "
        "Times are medians in milliseconds, with the spread in brackets."
    )


def tables(run: Run, *, whole_sweep: bool) -> str:
    parts = [races(run.sweep)] if whole_sweep and run.sweep else []
    if run.limits:
        parts.append(setting(run.limits))
    if run.benchmark or run.sweep:
        parts += [summary(run), laggards(run)]
    if run.limits:
        header = ["case", "tensord", *PEERS, "torch.compile", "ratio", "of limit"]
        parts.append(table(header, [arithmetic_row(row, run.limits) for row in run.benchmark]))
    if run.comparisons:
        header = ["case", "unit", "tensord", "peer", "ratio", "target"]
        parts.append(table(header, [comparison_row(row) for row in run.comparisons]))
    return "\n\n".join(parts)


def publish(text: str, page: pathlib.Path) -> None:
    """Puts `text` between the page's two markers."""
    between = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"\n{text}\n\n", page.read_text()))


def chart(timings: list[Timing], path: pathlib.Path) -> None:
    """Draws each ratio as a bar from 1."""
    names = [timing.case.name for timing in timings]
    ratios = np.array([timing.ratio for timing in timings])
    drawing = figure.Figure(figsize=(8, 0.24 * len(timings) + 1), layout="constrained")
    axes = drawing.subplots()
    bars = axes.barh(names, ratios - 1, left=1, color=np.where(ratios >= 1, "#3b7dd8", "#d8643b"))
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3, fontsize=8)
    axes.set(
        xscale="log", xlabel="speed through RPC, over the faster of NumPy and PyTorch in process"
    )
    axes.set(xlim=(min(0.7, ratios.min() * 0.8), ratios.max() * 1.3), ylim=(len(names) - 0.4, -0.6))
    axes.xaxis.set_major_locator(ticker.LogLocator(base=2))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensord"}):
        drawing.savefig(path, metadata={"Date": None, "Creator": None})
