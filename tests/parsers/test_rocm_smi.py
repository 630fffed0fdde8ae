import json

from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers.rocm_smi import parse_gpus, parse_pid_gpus, parse_processes
from perfmon.samples.devices import GpuProcess


def test_partitions_get_distinct_ids_and_their_package_counts_once(fixtures):
    document = json.loads((fixtures / "rocm-smi/partitions.json").read_text())
    first, second = parse_gpus(document).gpus
    assert (first.id, second.id) == ("GPU-0000000000000077", "GPU-0000000000000077/3")
    assert (first.power_watts, first.energy_joules, second.power_watts, second.energy_joules) == (
        410,
        7250,
        None,
        None,
    )
    assert (first.index, first.name, first.memory_busy_percent, first.temperature_celsius) == (2, None, 9, 47)
    assert parse_processes(document) == {GpuProcess(5150, name="python"): 2}


def test_a_second_die_that_reads_zero_watts_is_unknown():
    (gpu,) = parse_gpus(
        {"card1": {"Average Graphics Package Power (W)": "0.0", "Accumulated Energy (uJ)": "0.0"}}
    ).gpus
    assert (gpu.power_watts, gpu.energy_joules, "package" in gpu.note) == (None, None, True)


def test_which_cards_each_process_uses():
    text = "== GPUs ==\nPID 12 is using 3 DRM device(s):\n0 1 \n7 \nNone\nPID 13 is using 0 DRM device(s)\n=="
    assert parse_pid_gpus(text) == {12: {0, 1, 7}, 13: set()}


KEYS = st.sampled_from(["card0", "card1", "system", "GPU use (%)", "Unique ID", "PID7", "Card series"])
LEAVES = st.none() | st.text() | st.floats() | st.integers()


@given(st.recursive(LEAVES, lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner, max_size=2)))
def test_any_json_gives_distinct_gpus_or_none(document):
    gpus = parse_gpus(document)
    assert gpus is None or len({gpu.id for gpu in gpus.gpus}) == len(gpus.gpus)
    assert all(process.pid == 7 for process in parse_processes(document))
