import gzip
import json
import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.errors import PerfmonError
from perfmon.recording import lines
from perfmon.recording.merge import merge
from perfmon.recording.reader import Recording, is_recording
from perfmon.samples import GAP_SOURCE
from perfmon.units import MIB
from tests.rigs.rounds import START, busy_samples, member

SAMPLES = busy_samples(200)
BLOCKS = [SAMPLES[start : start + 26] for start in range(0, len(SAMPLES), 26)]
MEMBERS = [lines.pack(lines.HEADER), *map(member, BLOCKS)]
PACKED = b"".join(MEMBERS)
TEXT = gzip.decompress(PACKED)
FORMS = {
    "as written": PACKED,
    "one stream": gzip.compress(TEXT),
    "unpacked": TEXT,
    "from Windows": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"),
    "empty rows": b"\n" + TEXT.replace(b"\n", b"\n\n"),
    "no last newline": gzip.compress(TEXT.rstrip()),
    "no header": TEXT.removeprefix(lines.HEADER),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")

    def save(data):
        path = folder / str(len(os.listdir(folder)))
        path.write_bytes(data)
        return path

    return save


def split(samples):
    samples = list(samples)
    return [s for s in samples if s.source != GAP_SOURCE], [s for s in samples if s.source == GAP_SOURCE]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples_and_seeks(saved, form):
    path = saved(FORMS[form])
    assert is_recording(path)
    recording = Recording(path)
    assert recording.span() == (SAMPLES[0].time, SAMPLES[-1].time)
    assert list(recording.samples()) == SAMPLES
    for since in (0, START + 0.001, START + 77.002, START + 150.5, SAMPLES[-1].time, START + 999):
        assert list(recording.samples(since)) == [s for s in SAMPLES if s.time >= since]


def test_members_that_end_in_the_middle_of_lines(saved):
    recording = Recording(
        saved(b"".join(lines.pack(TEXT[i : i + 60000]) for i in range(0, len(TEXT), 60000)))
    )
    assert list(recording.samples()) == SAMPLES
    assert list(recording.samples(START + 120)) == [s for s in SAMPLES if s.time >= START + 120]


def test_one_stream_larger_than_a_block_may_be(saved):
    samples = busy_samples(3000)
    text = b"".join(map(lines.encode, samples))
    assert len(text) > 16 * MIB
    recording = Recording(saved(gzip.compress(lines.HEADER + text, 1)))
    assert recording.span() == (samples[0].time, samples[-1].time)
    assert list(recording.samples(START + 2990)) == [s for s in samples if s.time >= START + 2990]


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_a_file_edited_with_jq(saved):
    def through(options):
        command = f"zcat | jq {options} | gzip"
        return saved(subprocess.run(command, shell=True, input=PACKED, capture_output=True).stdout)

    edited = through("""-c 'select(.source != "host")'""")
    assert list(Recording(edited).samples()) == [s for s in SAMPLES if s.source != "host"]
    with pytest.raises(PerfmonError, match="jq -c"):
        Recording(through("."))


def test_unknown_fields_and_kinds_are_ignored(saved):
    rows = [{"format": lines.FORMAT, "version": "1.7", "site": "x"}]
    for sample in SAMPLES[:20]:
        row = json.loads(lines.encode(sample)) | {"new": [1]}
        rows += [row | {"reading": row["reading"] | {"newer": {}}}, row | {"reading": {"kind": "weather"}}]
    recording = Recording(saved("\n".join(map(json.dumps, rows)).encode()))
    assert list(recording.samples()) == SAMPLES[:20]
    assert recording.span()[1] == SAMPLES[19].time


@given(st.integers(0, len(MEMBERS) - 1), st.floats(0, 0.999), st.sampled_from(["flip", "cut", "zero"]))
def test_damage_costs_only_its_block(saved, index, where, how):
    hurt = bytearray(MEMBERS[index])
    at = int(where * len(hurt))
    if how == "flip":
        hurt[max(at, 10)] ^= 0xFF  # some of the first ten bytes mean nothing
    elif how == "cut":
        del hurt[min(max(at, 1), len(hurt) - 5) :]
    else:
        hurt[:] = bytes(len(hurt))
    recording = Recording(saved(b"".join([*MEMBERS[:index], hurt, *MEMBERS[index + 1 :]])))
    kept = [sample for number, block in enumerate(BLOCKS, 1) if number != index for sample in block]
    samples, gaps = split(recording.samples())
    assert samples == kept
    assert [(gap.status, "damaged" in gap.message) for gap in gaps] == [("failed", True)]
    assert recording.span() == (kept[0].time, kept[-1].time)
    since = START + index * 5 - 7
    assert list(recording.samples(since)) == [s for s in recording.samples() if s.time >= since]


def test_a_damaged_line_costs_only_itself(saved):
    rows = TEXT.splitlines(keepends=True)
    rows[10] = rows[10][:30] + b"\xff\n"
    rows[50] = json.dumps(json.loads(rows[50]) | {"wall": 1e300}).encode() + b"\n"
    samples, gaps = split(Recording(saved(b"".join(rows))).samples())
    assert samples == SAMPLES[:9] + SAMPLES[10:49] + SAMPLES[50:]
    assert [gap.time for gap in gaps] == [SAMPLES[8].time, SAMPLES[48].time]


def test_a_growing_file(saved):
    path = saved(b"".join(MEMBERS[:3]))
    recording = Recording(path)
    stream = recording.samples()
    assert (next(stream), recording.span()[1]) == (SAMPLES[0], BLOCKS[1][-1].time)
    with path.open("ab") as file:
        file.write(b"".join(MEMBERS[3:]))
    assert (list(stream), recording.span()[1]) == (SAMPLES[1:], SAMPLES[-1].time)


def test_a_seek_reads_little(saved, monkeypatch):
    blocks = (member(busy_samples(1, start=START + second)) for second in range(2000))
    path = saved(MEMBERS[0] + b"".join(blocks))
    recording, sizes, pread = Recording(path), [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, at: sizes.append(size) or pread(file, size, at))
    assert next(recording.samples(START + 1500)).time == START + 1500
    assert sum(sizes) < path.stat().st_size / 4


REFUSALS = {
    "it is empty": b"",
    "not a perfmon recording": b"timestamp, utilization.gpu\n1, 2\n",
    "is not a perfmon": gzip.compress(b'{"format": "other", "version": 1}\n'),
    "version 2, and this perfmon reads version 1": lines.pack(lines.HEADER.replace(b"1", b"2")) + MEMBERS[1],
    "damaged throughout": MEMBERS[1][:-20],
    "all of its samples are damaged": MEMBERS[0] + MEMBERS[1][:-20],
    "holds no samples": MEMBERS[0],
    "UTF-16": TEXT[:5000].decode().encode("utf-16"),
    "line is longer than the limit of 8 MiB": MEMBERS[0] + gzip.compress(bytes(9 * MIB)),
    "limit of 16 MiB": MEMBERS[0] + gzip.compress(b"\n" * (40 * MIB)),
    "blocks in a row are damaged": b"\x1f\x8b\x08" * 10000,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_file_and_the_cause(saved, message):
    path = saved(REFUSALS[message])
    with pytest.raises(PerfmonError, match=f"^cannot read {path}: .*{message}"):
        Recording(path)
    assert is_recording(path) == ("empty" not in message and "not a" not in message)


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {"missing": "No such file", ".": "folder", "pipe": "not a regular file"}.items():
        assert not is_recording(tmp_path / name)
        with pytest.raises(PerfmonError, match=cause):
            Recording(tmp_path / name)


@given(st.binary(max_size=300), st.sampled_from([bytes, lines.pack]), st.sampled_from([b"", MEMBERS[0]]))
def test_any_bytes_are_refused_cleanly(saved, data, wrap, start):
    with pytest.raises(PerfmonError):
        Recording(saved(start + wrap(data)))


def test_files_merge_by_time(saved):
    other = busy_samples(20, node="other", start=START + 190.5)
    merged = merge([Recording(saved(member(other))), Recording(saved(PACKED))])
    assert merged.span() == (START, other[-1].time)
    expected = sorted((s for s in SAMPLES + other if s.time >= START + 180), key=lambda s: s.time)
    assert list(merged.samples(START + 180)) == expected
