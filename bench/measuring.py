"""Taking turns, and summarising samples."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent import futures

Work = Mapping[str, Callable[[], object]]

# A turn repeats its work for about this many seconds.
TURN = 0.1
# Longer than the server's threads spin, and than a tick of the clock that counts CPU time.
_GLANCE = 0.005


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
    target: float | None = None  # The least ratio that is wanted.

    @property
    def missed(self) -> bool:
        return self.target is not None and (self.ratio or 0) < self.target


def settle() -> None:
    """Waits until the threads of the last contestant have stopped spinning, or half a second."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(_GLANCE)
        if time.process_time() - before < _GLANCE / 10:
            return


def take_turn(call: Callable[[], object], seconds: float) -> list[float]:
    """Seconds per call. The first call wakes the threads, and counts only if it fills the turn."""
    settle()
    samples: list[float] = []
    while sum(samples) < seconds:
        start = time.perf_counter()
        result = call()
        samples.append(time.perf_counter() - start)
        del result  # Outside the clock: unmapping it would count against the peers.
    return samples[1:] or samples


def interleave(
    work: Work, rounds: int, *, rivals: Collection[str] = (), turn: float = TURN
) -> dict[str, list[float]]:
    """Seconds per call of each contestant.

    Of the `rivals` only the fastest matters, so one drops out if its best call took twice as
    long as another's median.
    """
    samples: dict[str, list[float]] = {name: [] for name in work}
    order = list(work)
    for _ in range(rounds):
        for name in order:
            samples[name] += take_turn(work[name], turn)
        order.append(order.pop(0))
        if rivals:
            best = min(statistics.median(samples[name]) for name in rivals)
            order = [name for name in order if name not in rivals or min(samples[name]) < 2 * best]
    return samples


def race(name: str, work: Work, rounds: int, *, target: float | None = None) -> Comparison:
    """Times `work["tensord"]` against the fastest of the others."""
    peers = [contestant for contestant in work if contestant != "tensord"]
    samples = interleave(work, rounds, rivals=peers)
    ours = statistics.median(samples["tensord"]) * 1e3
    theirs, peer = min((statistics.median(samples[peer]) * 1e3, peer) for peer in peers)
    return Comparison(
        name, ours, theirs, peer, "ms", spread(samples["tensord"]), theirs / ours, target
    )


def rate(callers: Sequence[Callable[[], object]], seconds: float) -> float:
    """Calls per second, while each caller has a thread and makes one call after another."""

    def repeat(call: Callable[[], object]) -> int:
        count = 0
        while time.perf_counter() < start + seconds:
            call()
            count += 1
        return count

    with futures.ThreadPoolExecutor(len(callers)) as pool:
        start = time.perf_counter()
        return sum(pool.map(repeat, callers)) / (time.perf_counter() - start)


def spread(samples: list[float]) -> float:
    """The interquartile range, over the median."""
    if len(samples) < 2:
        return 0.0
    low, median, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / median
