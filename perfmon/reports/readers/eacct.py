"""The report of EAR's job accounting."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfmon.causes import Cause
from perfmon.parsers.eacct import BATCH, EarRow
from perfmon.reports.document import Block, Document, Facts, Figure, Share, Shares, Table, Verdict, rows_of
from perfmon.reports.figures import (
    digits,
    flops,
    joules,
    mean,
    phrases,
    ratio,
    scaled,
    seconds,
    spread,
    total,
    watts,
)
from perfmon.reports.readers.causes import ProfileCause
from perfmon.reports.waiting import HIGH_MPI_SHARE
from perfmon.text import plural
from perfmon.units import percent, rate

SPANNING = (BATCH, "extern")


@dataclass(frozen=True)
class Step:
    """Power and rates are the mean of one node."""

    job: str
    step: str
    application: str
    nodes: int
    seconds: float
    energy_joules: float | None
    node_watts: float | None
    flops_per_second: float | None
    memory_bytes_per_second: float | None
    io_bytes_per_second: float | None
    cycles_per_instruction: float | None
    mpi_percent: float | None
    gpu_percent: float | None


def describe_accounting(rows: Sequence[EarRow], name: str) -> Document:
    by_step = _by_step(rows)
    steps = [_step(group) for group in by_step.values()]
    jobs: dict[str, list[Step]] = {}
    for step in steps:
        jobs.setdefault(step.job, []).append(step)
    counted = [step for job in jobs.values() for step in _counted(job)]
    real, energy = sum(step.seconds for step in counted), total(step.energy_joules for step in counted)
    power = ratio(energy, real)
    main = max(steps, key=lambda step: (step.cycles_per_instruction is not None, step.seconds))
    main_rows = by_step[main.job, main.step]
    problems = _problems(main, main_rows)
    spent = f"{joules(energy)} in {seconds(real)}, a mean of {watts(power)}"
    used = f"The {'job' if len(jobs) == 1 else 'jobs'} used {spent}" if energy else "EAR measured no energy"
    facts = [("Also", problem.summary) for problem in problems[1:]]
    facts += _energy_facts(spent, energy, counted) + _step_facts(main, main_rows)
    which = f"job {main.job}" if len(jobs) == 1 else plural(len(jobs), "job")
    return Document(
        kind="eacct",
        title=main.application or name,
        subtitle=f"EAR · {which} · {plural(max(step.nodes for step in steps), 'node')}",
        verdict=problems[0] if problems else Verdict(used),
        blocks=[Facts("The job", facts), _table(steps), *_energy_shares(steps, energy)],
        data={
            "real_seconds": real,
            "energy_joules": energy,
            "mean_watts": power,
            "findings": [problem.as_finding() for problem in problems],
            "steps": steps,
        },
        figures=[
            Figure("Real time", real, seconds),
            Figure("Energy", energy, joules),
            Figure("Mean power", power, watts),
            Figure("FLOP rate", main.flops_per_second, flops),
            Figure("Memory bandwidth", main.memory_bytes_per_second, rate),
            Figure("Share in MPI", main.mpi_percent, percent),
            Figure("GPUs busy", main.gpu_percent, percent),
        ],
        rows=rows_of([vars(step) for step in steps]),
        processors={"nodes": main.nodes},
        flops=main.flops_per_second,
        bandwidth=main.memory_bytes_per_second,
    )


def _by_step(rows: Sequence[EarRow]) -> dict[tuple[str, str], list[EarRow]]:
    """Each program of a step has a row with the whole node's power, so only the longest is kept."""
    steps: dict[tuple[str, str], dict[str | None, EarRow]] = {}
    for row in sorted(rows, key=lambda row: -row.seconds):
        steps.setdefault((row.job, row.step), {}).setdefault(row.node, row)
    return {step: list(nodes.values()) for step, nodes in steps.items()}


def _step(rows: Sequence[EarRow]) -> Step:
    return Step(
        job=rows[0].job,
        step=rows[0].step,
        application=rows[0].application,
        nodes=sum(row.nodes for row in rows),
        seconds=max(row.seconds for row in rows),
        energy_joules=total(row.joules for row in rows),
        node_watts=mean(row.watts for row in rows),
        flops_per_second=scaled(mean(row.gflops for row in rows), 1e9),
        memory_bytes_per_second=scaled(mean(row.memory_gbs for row in rows), 1e9),
        io_bytes_per_second=scaled(mean(row.io_mbs for row in rows), 1e6),
        cycles_per_instruction=mean(row.cpi for row in rows),
        mpi_percent=mean(row.mpi_percent for row in rows),
        gpu_percent=mean(value for row in rows for value in row.gpu_percents),
    )


def _counted(job: Sequence[Step]) -> list[Step]:
    """The batch row spans the whole job, so it stands in place of the steps, unless it misses nodes."""
    steps = [step for step in job if step.step not in SPANNING]
    nodes = max((step.nodes for step in steps), default=0)
    spanning = [step for step in job if step.step in SPANNING and step.nodes >= nodes]
    return [step for step in spanning if step.energy_joules][:1] or steps or spanning[:1]


def _problems(main: Step, rows: Sequence[EarRow]) -> list[Verdict]:
    problems = []
    gpus = [value for row in rows for value in row.gpu_percents]
    if idle := gpus.count(0):
        summary = f"{idle} of the {plural(len(gpus), 'GPU')} that EAR saw did nothing in step {main.step}"
        advice = "Try asking for fewer GPUs, or spreading the work over all of them."
        problems.append(Verdict(summary, (), advice, Cause.UNUSED_DEVICE))
    if (main.mpi_percent or 0) > 100 * HIGH_MPI_SHARE:
        summary = f"Step {main.step} spent {percent(main.mpi_percent)} of its time in MPI"
        advice = "Try `perfmon run --mpi` or IPM, to tell a slow rank from too many messages."
        problems.append(Verdict(summary, (), advice, ProfileCause.COMMUNICATION))
    return problems


def _energy_facts(spent: str, energy: float | None, counted: Sequence[Step]) -> list[tuple[str, str]]:
    if energy is None:
        return []
    whole = all(step.step in SPANNING for step in counted)
    source = "from the batch row, which spans the steps" if whole else "summed over the steps"
    facts = [("Energy", f"{spent} ({digits(energy / 3.6e6)} kWh); whole nodes, {source}")]
    implied = total(scaled(step.node_watts, step.seconds * step.nodes) for step in counted)
    if implied and not 0.5 < energy / implied < 2:
        facts.append(("Caution", f"power × time gives {joules(implied)}: check the unit in eacct's header"))
    return facts


def _step_facts(main: Step, rows: Sequence[EarRow]) -> list[tuple[str, str]]:
    facts = []
    if main.cycles_per_instruction:
        rates = [
            main.flops_per_second and f"CPUs {flops(main.flops_per_second)}",
            main.memory_bytes_per_second and f"memory {rate(main.memory_bytes_per_second)}",
            main.io_bytes_per_second is not None and f"I/O {rate(main.io_bytes_per_second)}",
            f"{1 / main.cycles_per_instruction:.2f} instructions per cycle",
            main.gpu_percent is not None and f"GPUs {percent(main.gpu_percent)} busy",
        ]
        facts.append((f"Step {main.step}", f"per node: {phrases(rates)}"))
    if len(rows) > 1 and (power := spread(row.watts for row in rows)):
        text = f"min {watts(power.minimum)} · mean {watts(power.mean)} · max {watts(power.maximum)}"
        facts.append(("Balance", f"power of {len(rows)} nodes: {text}"))
    return facts


def _table(steps: Sequence[Step]) -> Table:
    rows = [
        (
            f"{step.job}.{step.step}",
            str(step.nodes),
            seconds(step.seconds),
            joules(step.energy_joules),
            watts(step.node_watts),
            digits(scaled(step.flops_per_second, 1e-9)),
            digits(scaled(step.memory_bytes_per_second, 1e-9)),
            percent(step.mpi_percent),
        )
        for step in steps
    ]
    return Table("Steps", ("Step", "Nodes", "Time", "Energy", "Node power", "GFLOP/s", "GB/s", "MPI"), rows)


def _energy_shares(steps: Sequence[Step], energy: float | None) -> list[Block]:
    parts = [
        Share(f"{step.job}.{step.step}", step.energy_joules / energy, joules(step.energy_joules))
        for step in steps
        if energy and step.energy_joules and step.step not in SPANNING
    ]
    rest = 1 - sum(part.fraction for part in parts)
    if not parts or rest < -0.01:  # steps that ran side by side
        return []
    between = [Share("between steps", rest, joules(scaled(energy, rest)))] if rest > 0.005 else []
    return [Shares("Energy", parts + between, detail=True)]
