"""Places a run under the roofs of its machine, from measured or given figures alone."""

from dataclasses import dataclass

from perfmon.reports.document import Chart, Document, Facts
from perfmon.reports.figures import digits, flops, metric, ratio, small_share


@dataclass(frozen=True)
class Given:
    """The user's own figures: totals for the run, and peaks per second."""

    flop: float | None = None
    bytes: float | None = None
    peak_flops: float | None = None
    peak_bandwidth: float | None = None


@dataclass(frozen=True)
class Roofline:
    flops_per_second: float | None
    bytes_per_second: float | None
    arithmetic_intensity: float | None  # FLOP/byte, like the ridge
    ridge: float | None
    bound: str | None = None  # memory or compute
    roof_flops_per_second: float | None = None
    share_of_roof: float | None = None


def place(rate: float | None, bandwidth: float | None, given: Given) -> Roofline:
    intensity, ridge = ratio(rate, bandwidth), ratio(given.peak_flops, given.peak_bandwidth)
    if intensity is None or ridge is None or given.peak_flops is None:
        return Roofline(rate, bandwidth, intensity, ridge)
    roof = given.peak_flops * min(1, intensity / ridge)
    bound = "memory" if intensity < ridge else "compute"
    return Roofline(rate, bandwidth, intensity, ridge, bound, roof, ratio(rate, roof))


def add_roofline(document: Document, given: Given) -> None:
    """Add the run's place or, where a figure is lacking, which options would supply it."""
    real = document.seconds
    rate = ratio(given.flop, real) or document.flops
    bandwidth = ratio(given.bytes, real) or document.bandwidth
    roofline = place(rate, bandwidth, given)
    figures = {
        "--flop": rate,
        "--bytes": bandwidth,
        "--peak-flops": given.peak_flops,
        "--peak-bandwidth": given.peak_bandwidth,
    }
    lacking = [option for option, value in figures.items() if not value]
    needs = f"needs {', '.join(lacking)}" if real else "needs a run that took a measurable time"
    document.data["roofline"] = roofline if len(lacking) < len(figures) else None
    if roofline.arithmetic_intensity is None:
        if given != Given() or rate or bandwidth:  # or else nobody asked, and nothing points to one
            document.blocks.append(Facts("Roofline", [("Roofline", needs)]))
        return
    text = (
        f"{flops(rate)} at {metric(bandwidth, 'B/s')} is {digits(roofline.arithmetic_intensity, 2)} FLOP/byte"
    )
    rows = [("Roofline", f"{text}; placing it {needs}" if lacking else text)]
    document.blocks.append(Facts("Roofline", rows if lacking else rows + _judge(roofline)))
    if rate and given.peak_flops and roofline.ridge:
        document.blocks.append(_chart(rate, roofline.arithmetic_intensity, given.peak_flops, roofline.ridge))


def _judge(roofline: Roofline) -> list[tuple[str, str]]:
    reached = roofline.share_of_roof or 0
    text = (
        f"{roofline.bound}-bound (the ridge is at {digits(roofline.ridge)} FLOP/byte), reaching "
        f"{small_share(reached)} "
        f"of its roof of {flops(roofline.roof_flops_per_second)}"
    )
    caution = "no run passes its roof: check the figures, which need a prefix for giga, as in 200G"
    return [("Bound", text), *([("Caution", caution)] if reached > 1.05 else [])]


def _chart(rate: float, intensity: float, peak: float, ridge: float) -> Chart:
    left, right = min(intensity, ridge) / 10, max(intensity, ridge) * 10
    roof = [(x, peak * min(1, x / ridge)) for x in (left, ridge, right)]
    series = {"this run": [(intensity, rate)], "roof": roof}
    return Chart("Roofline", "FLOP/byte", "FLOP/s", series, ("roof",), log_x=True, log_y=True, detail=False)
