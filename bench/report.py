"""Markdown tables and a chart of a run."""

import pathlib
import re
import statistics

import numpy as np
import torch
from matplotlib import figure, rc_context, ticker

from bench import machine, measuring
from bench.arithmetic import PEERS, Timing
from bench.measuring import Comparison


def progress(timing: Timing) -> str:
    times = ", ".join(f"{name} {timing.median(name) * 1e3:.2f}" for name in timing.samples)
    return f"{timing.case.name}: {timing.ratio:.2f}x ({times} ms)"


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def arithmetic_row(timing: Timing, limits: machine.Limits) -> list[str]:
    def milliseconds(contestant: str) -> str:
        if contestant not in timing.samples:
            return ""
        spread = measuring.spread(timing.samples[contestant])
        return f"{number(timing.median(contestant) * 1e3)} ({spread:.0%})"

    case = timing.case
    share = 0.0
    if case.flops is not None:
        least = limits.least_seconds(timing.read, timing.written, case.flops)
        share = least / timing.median("tensord")
    times = [milliseconds(name) for name in ("tensord", *PEERS, "torch.compile")]
    of_limit = "" if case.flops is None else f"{share:.0%}"
    return [f"`{case.name}`", *times, f"{timing.ratio:.2f}", of_limit]


def comparison_row(row: Comparison) -> list[str]:
    ours = number(row.tensord) + ("" if row.spread is None else f" ({row.spread:.0%})")
    peer = f"{row.peer_name}: {number(row.peer)}" if row.peer_name else ""
    return [f"`{row.name}`", row.unit, ours, peer, number(row.ratio)]


def tables(timings: list[Timing], limits: machine.Limits | None, rows: list[Comparison]) -> str:
    parts = []
    if limits:
        parts.append(
            f"{machine.cpu('model name')} (family {machine.cpu('cpu family')}), "
            f"{limits.instruction_set}, {machine.THREADS} threads. It reads "
            f"{limits.read_bytes / 1e9:.0f} GB/s, copies {limits.copied_bytes / 1e9:.0f} GB/s and "
            f"peaks at {limits.f32_flops / 1e9:.0f} GFLOPS in f32.\n"
            f"NumPy {np.__version__}, PyTorch {torch.__version__.partition('+')[0]}. "
            "Times are medians in milliseconds, with the spread in brackets."
        )
        header = ["case", "tensord", *PEERS, "torch.compile", "ratio", "of limit"]
        parts.append(table(header, [arithmetic_row(timing, limits) for timing in timings]))
        mean = statistics.geometric_mean(timing.ratio for timing in timings)
        parts.append(f"The geometric mean of the ratios is **{mean:.2f}**.")
    if rows:
        header = ["case", "unit", "tensord", "peer", "ratio"]
        parts.append(table(header, [comparison_row(row) for row in rows]))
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
