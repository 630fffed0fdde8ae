import gzip
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect

from perfmon.anonymous.fields import ALLOWED, Allowed
from perfmon.anonymous.names import StandIns
from perfmon.anonymous.records import Anonymised
from perfmon.api.replays import fold
from perfmon.diagnosis.loop import SERVER_PROGRAM
from perfmon.lessons.catalogue import lessons
from perfmon.model import code
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpu, Gpus
from perfmon.samples.job import Job, Jobs
from perfmon.samples.stacks import Frame
from perfmon.samples.topology import Endpoint, Topology
from tests.rigs.commands import perfmon
from tests.rigs.screens import Stored

FIXTURES = Path(__file__).parents[2] / "fixtures"
# Each of these turns on a name that the rules read.
NAMED = ("runs/compiling", "runs/one-worker-unnamed", "runs/one-worker-forkserver", "runs/straggler-torchrun")
# The text that is kept as it is. Before adding to it, be sure that no user or site can put a name there.
SAFE_TEXT = {
    "Sample": "source",
    "Sources": "accelerators",
    "Gpus": "driver",
    "Gpu": "vendor pci_address status clock_reasons",
    "MigInstance": "name",
    "DriverEvent": "name meaning",
    "Tiles": "platform",
    "Tile": "id",
    "Host": "allowed_cores numa_cores",
    "EnergyZone": "id name",
    "Process": "state cores libraries",
    "TrainerProbe": "looks worker_looks thread_looks",
    "Job": "cores",
    "Scheduler": "name cores_request gpus_request run_request run_gpus_request gibibytes mebibytes binding",
    "Topology": "numa_cores",
    "Endpoint": "driver pci_address cores",
    "RunResult": "counters",
}


# The names of models of hardware, which lose only their serial numbers.
MODELS = {"Gpu": "name", "Endpoint": "name label links"}


def parts_of(kind):
    """The types that a union or a container is made of."""
    inner = [getattr(kind, name) for name in ("item_type", "key_type", "value_type") if hasattr(kind, name)]
    inner += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    return [part for each in inner for part in parts_of(each)] or [kind]


def records_in(record):
    yield record
    for field in record.fields:
        for part in parts_of(field.type):
            if isinstance(part, inspect.StructType):
                yield from records_in(part)


RECORDS = {record.cls: record for record in records_in(inspect.type_info(Sample))}


def test_every_field_is_either_kept_or_replaced():
    assert Frame.__struct_fields__ == ("function", "path", "line", "calls")  # StandIns.frame has these
    for record in RECORDS.keys() - {Frame}:
        assert record in ALLOWED, f"list {record.__name__} in perfmon/anonymous/fields.py"
        listed = [*ALLOWED[record].kept, *ALLOWED[record].replaced]
        assert sorted(listed) == sorted(record.__struct_fields__), "see perfmon/anonymous/fields.py"


def test_only_text_that_is_known_to_be_safe_is_kept():
    for record, allowed in ALLOWED.items():
        kept = [field for field in RECORDS[record].fields if field.name in allowed.kept]
        text = {f.name for f in kept if any(isinstance(part, inspect.StrType) for part in parts_of(f.type))}
        assert text == set(SAFE_TEXT.get(record.__name__, "").split()), record


def filled(kind, word):
    """A value of that type, with `word` in all of its text but what is known to be safe."""
    match kind:
        case inspect.StructType():
            name = kind.cls.__name__
            safe = [*SAFE_TEXT.get(name, "").split(), *MODELS.get(name, "").split()]
            return kind.cls(*(filled(f.type, "safe" if f.name in safe else word) for f in kind.fields))
        case inspect.UnionType():
            return filled(kind.types[0], word)
        case inspect.VarTupleType():
            return (filled(kind.item_type, word),)
        case inspect.DictType():
            return {filled(kind.key_type, word): filled(kind.value_type, word)}
    return word if isinstance(kind, inspect.StrType) else 1


@pytest.mark.parametrize(
    "word",
    [
        "secret",
        "/home/secret/bin/secret --secret",
        "secret/secret",
        "/secret/lib/python3.11/site-packages/secret/secret.py",
        "/secret/lib/python3.11/secret.py",
        "/lib/python3.11/site-packages/datasets/secret.py",
        "/lib/python3.11/site-packages/transformers/models/secret/modeling_secret.py",
        "/tmp/torchinductor_secret/secret.py",
        "<frozen secret>",
        "Secret.wrapper_secret_eval",
        "python -m vllm.secret",
    ],
)
def test_no_name_gets_through_any_kind_of_reading(word):
    kinds = [record for record in RECORDS.values() if record.tag]
    source = Stored([Sample(word, "safe", 1, 1, filled(kind, word), message=word) for kind in kinds])
    written = msgspec.json.encode(list(Anonymised(source).samples())).lower()
    assert b"secret" not in written and written.count(b'"kind"') == len(kinds) > 15


def test_a_field_that_is_not_listed_is_left_out(monkeypatch):
    monkeypatch.setitem(ALLOWED, Gpus, Allowed("gpus"))
    monkeypatch.delitem(ALLOWED, Tick)
    source = Stored([Sample("n", "any", 1, 1, reading) for reading in (Gpus((), "secret"), Tick(1))])
    assert [sample.reading for sample in Anonymised(source).samples()] == [Gpus(()), None]


def test_what_matched_still_matches_and_nodes_keep_their_order():
    readings = [Gpus((Gpu("GPU-a", 0), Gpu("GPU-b", 1))), Jobs((Job("7", gpus=("GPU-b", "0000:0a:00.0")),))]
    source = Stored([Sample(node, "any", 1, 1, each) for node in ("n10", "n9/3") for each in readings])
    gpus, jobs, other, _ = Anonymised(source).samples()
    assert jobs.reading.jobs[0].gpus == (gpus.reading.gpus[1].id, "0000:0a:00.0")
    assert (gpus.node, other.node) == ("host2", "host1/3")


def test_a_model_of_hardware_keeps_its_name_without_its_serial_number():
    names = ("NVIDIA H100 80GB HBM3", "mlx5_0", "enx0c42a1b2c3d4")
    assert list(map(StandIns().hardware, names)) == ["NVIDIA H100 80GB HBM3", "mlx5_0", "enxserial1"]


def test_a_network_card_that_is_named_after_its_address_is_renamed_in_the_links_too():
    card = "rocex0c42a1030012ab34"
    topology = Topology((Endpoint("GPU0", {card: "PIX"}), Endpoint(card, {"GPU0": "PIX"})), {})
    (sample,) = Anonymised(Stored([Sample("n", "any", 1, 1, topology)])).samples()
    gpu, nic = sample.reading.endpoints
    assert (nic.label, gpu.links) == ("rocexserial1", {"rocexserial1": "PIX"})


def test_a_host_that_is_named_after_its_gpus_is_not_kept_as_their_model(tmp_path):
    rows = (f"acme-H100-07, 2026/12/01 10:00:0{second}.000, 0, 45 %, 250.00 W\n" for second in range(6))
    (tmp_path / "log.csv").write_text("".join(rows))
    perfmon("cut", tmp_path / "log.csv", "-o", tmp_path / "part.gz", "--anonymise")
    written = gzip.decompress((tmp_path / "part.gz").read_bytes())
    assert b"host1" in written and b"acme" not in written


def test_what_the_rules_read_in_a_name_stays():
    stand_ins = StandIns()
    assert SERVER_PROGRAM.match(stand_ins.command("/opt/python -m vllm.entrypoints.api --model x"))
    assert not SERVER_PROGRAM.match(stand_ins.command("python /vllm/train.py"))
    validating = stand_ins.frame(Frame("Net.run_validation", "/home/a/t.py", 3, ("item", "mine")))
    assert code.is_validating((validating,)) and code.doing((validating,)) == code.Doing.DEVICE_WAIT
    loop = Frame("train", "/home/a/env/lib/python3.12/site-packages/transformers/trainer.py", 9)
    assert stand_ins.frame(loop) == Frame("train", "/site-packages/transformers/trainer.py", 9)


def judged(source):
    monitor = Monitor()
    for _ in fold(source, monitor, None, print):
        for node in monitor.snapshot().nodes:
            yield node.verdict.state, node.verdict.summary, node.simulated
            for found in node.findings:
                places = [(place.line, place.share_percent) for place in found.where]
                yield found.cause, found.pids, found.evidence, found.lost_seconds, places


@pytest.mark.parametrize(
    "path",
    [*lessons().values(), *(FIXTURES / f"{name}.jsonl.gz" for name in NAMED)],
    ids=lambda path: path.name,
)
def test_the_verdicts_stay_the_same(path):
    assert list(judged(Anonymised(Recording(path)))) == list(judged(Recording(path)))


def test_the_command(tmp_path):
    perfmon("cut", "too-few-workers", "-o", tmp_path / "shared", "--start", 20, "--anonymise")
    written = gzip.decompress((tmp_path / "shared").read_bytes())
    original = gzip.decompress(lessons()["too-few-workers"].read_bytes())
    assert all(name in original and name not in written for name in (b"sim-node", b"train.py", b"GPU-"))
    assert "too few workers" in perfmon("replay", tmp_path / "shared").stdout
