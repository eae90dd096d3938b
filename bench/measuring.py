"""Taking turns, and summarising samples."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping

# Long enough for the threads of the contestant before to stop spinning.
_PAUSE = 0.15
# A turn repeats its work for about this long.
_TURN = 0.1


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A row as the C++ benchmarks print it; bench/transport/report.h describes the fields."""

    name: str
    tensord: float
    peer: float | None
    peer_name: str | None
    unit: str
    spread: float | None
    ratio: float | None


def interleave(work: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Seconds per call of each contestant. Each turn begins with a call that is not timed."""
    samples: dict[str, list[float]] = {name: [] for name in work}
    order = list(work)
    for _ in range(rounds):
        for name in order:
            time.sleep(_PAUSE)
            work[name]()
            end = time.perf_counter() + _TURN
            while (start := time.perf_counter()) < end:
                result = work[name]()
                samples[name].append(time.perf_counter() - start)
                del result  # Outside the clock: unmapping it would count against the peers.
        order.append(order.pop(0))
    return samples


def spread(samples: list[float]) -> float:
    """The interquartile range, over the median."""
    if len(samples) < 2:
        return 0.0
    low, median, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / median
