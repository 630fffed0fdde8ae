"""Speedup, efficiency and the serial fraction of a series of runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class Scaling:
    """Speedups and efficiencies are against the runs with the fewest processors."""

    base: float
    speedups: list[float]
    efficiencies: list[float]
    serial_fraction: float  # of the run on one processor, whether or not that was measured
    weak: bool

    def law(self, processors: float) -> float:
        """The speedup over one processor, by Gustafson's law or Amdahl's."""
        serial = self.serial_fraction
        return serial + (1 - serial) * processors if self.weak else 1 / (serial + (1 - serial) / processors)

    @property
    def ceiling(self) -> float | None:
        """The speedup over one processor that no number of them passes. Weak scaling has none."""
        return 1 / self.serial_fraction if self.serial_fraction and not self.weak else None


def fit(processors: Sequence[float], times: Sequence[float], *, weak: bool) -> Scaling:
    """At least two of the counts must differ."""
    runs = list(zip(processors, times, strict=True))
    base = min(processors)
    base_time = fmean(time for count, time in runs if count == base)
    speedups = [base_time / time * (count / base if weak else 1) for count, time in runs]
    efficiencies = [speedup * base / count for speedup, count in zip(speedups, processors, strict=True)]
    # Both laws are straight lines: time is s + p/N, and work per second is s + p·N.
    serial, parallel = _line([(count, count / time) if weak else (1 / count, time) for count, time in runs])
    fraction = 1.0 if parallel <= 0 else 0.0 if serial <= 0 else serial / (serial + parallel)
    return Scaling(base, speedups, efficiencies, round(fraction, 9), weak)


def _line(points: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Intercept and slope by least squares of the relative errors, so that every run counts alike."""
    weighted = [(x, y, y**-2) for x, y in points]
    weight = sum(w for _, _, w in weighted)
    mean_x = sum(w * x for x, _, w in weighted) / weight
    mean_y = sum(w * y for _, y, w in weighted) / weight
    variance = sum(w * (x - mean_x) ** 2 for x, _, w in weighted)
    slope = sum(w * (x - mean_x) * (y - mean_y) for x, y, w in weighted) / variance
    return mean_y - slope * mean_x, slope
