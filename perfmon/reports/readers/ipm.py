"""The report of an IPM profile."""

from itertools import accumulate
from typing import Any

from perfmon.causes import Cause
from perfmon.parsers.ipm import Call, Profile
from perfmon.reports.document import Block, Chart, Document, Facts, Figure, Table, Verdict, rows_of
from perfmon.reports.figures import digits, flops, metric, ratio, seconds, summed_seconds
from perfmon.reports.readers.causes import ProfileCause
from perfmon.reports.waiting import HIGH_MPI_SHARE, REBALANCE, Waiting, find_waiting, is_imbalanced
from perfmon.text import clip, plural
from perfmon.units import UNKNOWN, format_ranges, share, size

SMALL_BYTES = 1024  # up to here a message's time is its latency, on any current network
NOTABLE_MPI_SHARE = 0.1
PLOTTED_CALLS = 6
TERSE_ADVICE = "Run with IPM_REPORT=full to learn whether they are in balance."


def describe_profile(profile: Profile, name: str) -> Document:
    ranks = profile.ranks
    waiting = _waiting(profile)
    calls = dict(sorted(profile.calls.items(), key=lambda item: -item[1].seconds))
    mpi_share = ratio(profile.mpi_seconds, profile.rank_seconds)
    small = _small_share(calls)
    problems = _problems(profile, calls, waiting, mpi_share or 0, small)
    rate = profile.gflops * 1e9 or None
    cpu = None if profile.user_seconds is None else profile.user_seconds + (profile.sys_seconds or 0)
    lost = waiting.lost_seconds if waiting else 0.0
    data: dict[str, Any] = {
        "real_seconds": profile.wall_seconds,
        "user_seconds": profile.user_seconds,
        "sys_seconds": profile.sys_seconds,
        "cpu_seconds": cpu,
        "peak_memory_bytes": round(profile.memory_bytes) or None,
        "findings": [problem.as_finding() for problem in problems],
        "command": profile.command,
        "rank_count": profile.rank_count,
        "node_count": profile.node_count,
        "flops_per_second": rate,
        "mpi_seconds": profile.mpi_seconds,
        "mpi_share": mpi_share,
        "small_message_share": small,
        "lost_seconds": lost,
        "slow_ranks": ranks and (waiting.slow_ranks if waiting else []),
        "calls": [_call_data(call_name, call) for call_name, call in calls.items()],
        "counters": profile.counters or None,
        "ranks": ranks,
    }
    nodes = f" on {plural(profile.node_count, 'node')}" if profile.node_count else ""
    calm = Verdict(f"The ranks are in balance, and spend {share(mpi_share)} of their time in MPI")
    if profile.is_terse:
        calm = Verdict(f"The ranks spend {share(mpi_share)} of their time in MPI", advice=TERSE_ADVICE)
    return Document(
        kind="ipm",
        title=profile.command or name,
        subtitle=f"IPM · {plural(profile.rank_count, 'rank')}{nodes}",
        verdict=problems[0] if problems else calm,
        blocks=[_facts(profile, problems[1:], mpi_share, small), *_balance(profile), *_calls(profile, calls)],
        data=data,
        figures=[
            Figure("Real time", profile.wall_seconds, seconds),
            Figure("Share in MPI", mpi_share, share),
            Figure("Lost waiting", lost, summed_seconds),
            Figure("Peak memory", profile.memory_bytes or None, size),
            Figure("FLOP rate", rate, flops),
            *(
                Figure(label, call.seconds, summed_seconds, minor=call.seconds <= profile.mpi_seconds / 100)
                for label, call in calls.items()
            ),
        ],
        rows=rows_of(
            [vars(rank) for rank in ranks]
            if ranks
            else [
                {"call": label, "seconds": call.seconds, "count": call.count} for label, call in calls.items()
            ]
            or [{"real_seconds": profile.wall_seconds, "mpi_seconds": profile.mpi_seconds}]
        ),
        processors={"ranks": profile.rank_count},
        flops=rate,
    )


def _waiting(profile: Profile) -> Waiting | None:
    if profile.ranks:
        return find_waiting({rank.rank: rank.mpi_seconds for rank in profile.ranks}, profile.wall_seconds)
    others, least = profile.rank_count - 1, profile.least_mpi_seconds
    usual = ratio(profile.mpi_seconds - least, others)
    if usual is None or not is_imbalanced(least, usual, profile.wall_seconds):
        return None
    return Waiting([], others, usual - least)


def _small_share(calls: dict[str, Call]) -> float | None:
    """Calls with no size, such as waits and barriers, count in the whole but are not small."""
    sized = [
        item for name, call in calls.items() if name[:3] == "MPI" for item in call.seconds_by_size.items()
    ]
    return ratio(
        sum(time for count, time in sized if 0 < count <= SMALL_BYTES), sum(time for _, time in sized)
    )


def _problems(
    profile: Profile, calls: dict[str, Call], waiting: Waiting | None, mpi_share: float, small: float | None
) -> list[Verdict]:
    top = [
        f"{name} takes {share(ratio(call.seconds, profile.mpi_seconds))} of the MPI time"
        for name, call in calls.items()
        if name.startswith("MPI")
    ][:1]
    problems = [_straggler(profile, waiting, top)] if waiting else []
    # Waiting for a late rank is booked to whatever call comes next, however small its message.
    waited = (ratio(waiting.lost_seconds, profile.mpi_seconds) or 0) if waiting else 0
    if small is not None and small - waited > 0.5 and mpi_share > NOTABLE_MPI_SHARE:
        summary = f"Small, latency-bound messages dominate: {share(small)} of the MPI time"
        evidence = [f"MPI takes {share(mpi_share)} of the run", *top]
        advice = "Try fewer, larger messages: pack neighbours' data and combine reductions."
        problems.append(Verdict(summary, evidence, advice, ProfileCause.SMALL_MESSAGES))
    if not problems and mpi_share > HIGH_MPI_SHARE:
        summary = f"Communication takes {share(mpi_share)} of the run, and no rank stands out as slow"
        advice = "Try more work for each rank, or overlapping messages with computation."
        if profile.is_terse:
            summary, advice = f"The ranks spend {share(mpi_share)} of the run in MPI", TERSE_ADVICE
        problems.append(Verdict(summary, top, advice, ProfileCause.COMMUNICATION))
    return problems


def _straggler(profile: Profile, waiting: Waiting, top: list[str]) -> Verdict:
    slow = waiting.slow_ranks
    if len(slow) > 1:
        who = f"{len(slow):,} of {profile.rank_count:,} ranks arrive late"
    else:
        who = f"Rank {slow[0]} arrives late" if slow else "At least one rank arrives late"
    wait = "other rank waits" if waiting.others == 1 else f"other {waiting.others:,} wait"
    each = "" if waiting.others == 1 else f" each, so {digits(waiting.lost_seconds)} s are lost"
    late = set(slow)
    hosts = sorted({rank.host for rank in profile.ranks or () if rank.rank in late and rank.host})
    evidence = [f"slow ranks: {clip(format_ranges(slow), 40)}"] if len(slow) > 1 else []
    evidence += [f"on {clip(', '.join(hosts), 30)}"] if hosts and (profile.node_count or 0) > 1 else []
    evidence += top if slow else [*top, "only the XML log names the ranks"]
    return Verdict(
        f"{who}: the {wait} {digits(waiting.seconds_each)} s{each}", evidence, REBALANCE, Cause.STRAGGLER
    )


def _facts(profile: Profile, more: list[Verdict], mpi_share: float | None, small: float | None) -> Facts:
    rate = flops(profile.gflops * 1e9) if profile.gflops else "GFLOP/s not measured"
    memory = size(profile.memory_bytes or None)
    least, most = (None, None) if profile.is_terse else (profile.least_mpi_seconds, profile.most_mpi_seconds)
    rows = [("Also", f"{problem.summary}. {problem.advice}") for problem in more]
    rows += [
        ("Job", f"{seconds(profile.wall_seconds)} wall · {share(mpi_share)} in MPI · {memory} · {rate}"),
        (
            "MPI per rank",
            f"min {seconds(least)} · "
            f"mean {seconds(profile.mpi_seconds / profile.rank_count)} · "
            f"max {seconds(most)}",
        ),
    ]
    if small is not None:
        rows.append(
            ("Messages", f"{share(small)} of the MPI time is in messages of up to {size(SMALL_BYTES)}")
        )
    if counters := profile.counters:
        counts = [f"{name} {metric(count)}" for name, count in counters.items()]
        per_cycle = ratio(counters.get("PAPI_TOT_INS"), counters.get("PAPI_TOT_CYC"))
        counts += [f"{per_cycle:.2f} instructions per cycle"] if per_cycle else []
        rows.append(("Counters", " · ".join(counts)))
    return Facts("The job", rows)


def _balance(profile: Profile) -> list[Block]:
    if not profile.ranks or len(profile.ranks) < 2:
        return []
    points = [(rank.rank, rank.mpi_seconds) for rank in profile.ranks]
    rows = [
        (str(rank.rank), rank.host, seconds(rank.wall_seconds), seconds(rank.mpi_seconds))
        for rank in sorted(profile.ranks, key=lambda rank: rank.mpi_seconds)
    ]
    return [
        Chart("Balance", "rank", "s in MPI", {"time in MPI": points}, bars=True, detail=False),
        Table("Ranks, slowest first", ("Rank", "Host", "Wall", "In MPI"), rows, words=2, detail=True),
    ]


def _cumulative(call: Call) -> list[tuple[int, float]]:
    sizes = sorted(call.seconds_by_size)
    return list(zip(sizes, accumulate(call.seconds_by_size[count] for count in sizes), strict=True))


def _size_reaching(call: Call, part: float) -> str:
    """The message size up to which this part of the call's time is spent."""
    curve = _cumulative(call)
    count = next((count for count, so_far in curve if so_far >= part * curve[-1][1]), 0)
    return f"up to {size(count)}" if count else UNKNOWN


def _call_data(name: str, call: Call) -> dict[str, Any]:
    curve = [{"bytes": count, "cumulative_seconds": so_far} for count, so_far in _cumulative(call)]
    return {"name": name, "seconds": call.seconds, "count": call.count, "by_message_size": curve or None}


def _calls(profile: Profile, calls: dict[str, Call]) -> list[Block]:
    if not calls:
        return [Facts("Calls", [("Calls", "not in this profile: run with IPM_REPORT=full IPM_LOG=full")])]
    curves = {name: _cumulative(call) for name, call in calls.items() if any(call.seconds_by_size)}
    header = ("Call", "Time", "Of wall", "Count", *(("50% of time", "90% of time") if curves else ()))
    rows = [
        (
            name,
            f"{call.seconds:,.2f} s",
            share(ratio(call.seconds, profile.rank_seconds)),
            f"{call.count:,}",
            *((_size_reaching(call, 0.5), _size_reaching(call, 0.9)) if curves else ()),
        )
        for name, call in calls.items()
    ]
    plotted = dict(list(curves.items())[:PLOTTED_CALLS])
    return [
        Table("Calls, summed over the ranks", header, rows),
        Chart("Cumulative time by message size", "bytes", "seconds", plotted, log_x=True),
    ]
