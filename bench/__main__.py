"""Runs the benchmarks whose names contain FILTER, and prints their tables."""

import argparse
import dataclasses
import importlib
import json
import pathlib
import sys
from collections.abc import Iterator

from bench import arithmetic, calls, machine, report, sweep
from bench.arithmetic import Timing
from bench.cases import ODD, USUAL, Case, cases
from bench.measuring import TURN, Comparison

ROOT = pathlib.Path(__file__).parent.parent

# The modules that have a `run(name_filter, rounds)`, with the groups of the rows that it yields.
# A row's group is its name up to the first slash.
SOURCES = {
    "native": ("direct", "transport"),
    "transfer": ("transport",),
    "calls": ("transport",),
    "search": ("search",),
    "tables": ("tables",),
    "scheduling": ("scheduling",),
    "layers": ("layers",),
    "linear": ("layers",),
    "models": ("models",),
    "callers": ("callers",),
    "files": ("files",),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "filter", nargs="?", default="", metavar="FILTER", help="with a slash, how the names begin"
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns of each contestant")
    parser.add_argument("--odd", action="store_true", help="use sizes that nothing divides")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md")
    options = parser.parse_args()
    if options.publish and (options.filter or options.odd):
        parser.error("--publish takes a whole run at the usual sizes")
    return options


def timings(
    found: list[Case], options: argparse.Namespace, rounds: int, turn: float
) -> Iterator[Timing]:
    matches = str.startswith if "/" in options.filter else str.__contains__
    chosen = [case for case in found if matches(case.name, options.filter)]
    for timing in arithmetic.run(chosen, rounds, turn, compile_=not options.no_compile):
        print(report.progress(timing), file=sys.stderr)
        yield timing


def comparisons(name_filter: str, rounds: int) -> Iterator[Comparison]:
    group, slash, _ = name_filter.partition("/")
    for module, groups in SOURCES.items():
        if slash and group not in groups:
            continue  # Importing a module's peers takes seconds.
        for row in importlib.import_module(f"bench.{module}").run(name_filter, rounds):
            print(json.dumps(dataclasses.asdict(row)), file=sys.stderr)
            yield row


def main() -> None:
    options = parse()
    benchmark = list(timings(cases(ODD if options.odd else USUAL), options, options.rounds, TURN))
    run = report.Run(
        benchmark=benchmark,
        limits=machine.measure() if benchmark else None,
        sweep=list(timings(sweep.cases(), options, min(options.rounds, sweep.ROUNDS), sweep.TURN)),
        round_trip=calls.empty_round_trip(),
        comparisons=list(comparisons(options.filter, options.rounds)),
    )
    if not (run.benchmark or run.sweep or run.comparisons):
        sys.exit(f"no benchmark's name matches {options.filter!r}")
    print(report.tables(run, whole_sweep=True))
    if options.publish:
        report.publish(report.tables(run, whole_sweep=False), ROOT / "docs/performance.md")
        report.chart(run.benchmark, ROOT / "docs/performance.svg")


main()
