"""What every benchmark shares: fair timing of rivals, and one way to print a ratio beside its target."""

import statistics
import time
from collections.abc import Callable, Sequence


def medians(*rivals: Callable[[], object], rounds: int) -> list[float]:
    """Median seconds of each rival. They take turns, so that a busy moment slows all of them alike."""
    samples: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for rival, seconds in zip(rivals, samples, strict=True):
            started = time.perf_counter()
            rival()
            seconds.append(time.perf_counter() - started)
    return [statistics.median(seconds) for seconds in samples]


def median_pair(ours: Sequence[float], peer: Sequence[float]) -> tuple[float, float]:
    """The round with the median ratio. For long rounds, between which the machine's speed changes."""
    pairs = sorted(zip(ours, peer, strict=True), key=lambda pair: pair[0] / pair[1])
    return pairs[len(pairs) // 2]


def report(what: str, ours: float, peer: float, *, at_most: float, unit: str = "ms") -> bool:
    """Print `ours / peer` beside its target, and say whether it is met."""
    met = ours <= at_most * peer
    figures = f"{ours:,.2f} {unit} against {peer:,.2f} {unit}, ratio {ours / peer:.3f}"
    print(f"{what}: {figures} (target: at most {at_most:.3g}) {'met' if met else 'MISSED'}", flush=True)
    return met
