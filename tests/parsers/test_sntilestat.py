import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers.sntilestat import parse_table_row
from perfmon.parsers.sntilestat_json import find_tiles
from perfmon.samples.devices import Tile

NAME = "/XRDU_0/RDU_1/TILE_0"
TILE = Tile(NAME, 80.4, 7.0, 10.4, 2.2, 0, 0, 4321, "alice", "python train.py")
FIGURES = {"idle": 80.4, "exec": 7.0, "pload": 10.4, "aload": 2.2, "chkpt": 0, "quiesce": 0}
HOLDER = {"pid": 4321, "user": "alice", "command": "python train.py"}
BOTH = FIGURES | HOLDER

SHAPES = {
    "a list with names": {"tiles": [{"name": NAME} | BOTH]},
    "a bare list": [{"tile": NAME} | BOTH],
    "keyed by path": {"pid": 1, NAME: BOTH},
    "keyed by level": {"XRDU_0": {"RDU_1": {"TILE_0": BOTH}}},
    "keyed by number": {"xrdus": {"0": {"rdus": {"1": {"tiles": {"0": BOTH}}}}}},
    "lists by position": {"xrdus": [{"rdus": [{"tiles": []}, {"tiles": [BOTH]}]}]},
    "lists with ids": {"xrdus": [{"id": 0, "rdus": [{"id": 1, "tiles": [{"id": "0"} | BOTH]}]}]},
    "named parents": {"devices": [{"name": "/XRDU_0/RDU_1", "tiles": [{"name": "TILE_0"} | BOTH]}]},
    "numbers in fields": {"data": [{"xrduId": 0, "rdu_index": 1, "Tile": 0} | BOTH]},
    "headings as keys": [
        {"TILE": NAME}
        | {f"%{k}": f"{v}%" for k, v in FIGURES.items()}
        | {k.upper(): str(v) for k, v in HOLDER.items()}
    ],
    "spelled out": [{"path": NAME} | {f"{k.title()}Percent": v for k, v in FIGURES.items()} | HOLDER],
    "values with units": [
        {"id": NAME} | {f"pct_{k}": {"value": v, "unit": "%"} for k, v in FIGURES.items()} | HOLDER
    ],
    "a nested holder": [
        {"name": NAME, "process": {"pid": "4321", "username": "alice", "cmdline": ["python", "train.py"]}}
        | FIGURES
    ],
    "figures beside the holder": [{"name": NAME, "utilization": FIGURES, "owners": [HOLDER]}],
    "a total beside the tiles": {"total": FIGURES, "tiles": [{"name": NAME} | BOTH]},
}


@pytest.mark.parametrize("document", SHAPES.values(), ids=SHAPES)
def test_a_tile_is_recognised_by_its_shape(document):
    assert find_tiles(document) == [TILE]


def test_a_free_tile_takes_no_holder_from_around_it():
    document = {"pid": 99, "user": "root", "tiles": [{"name": NAME, "pid": -1, "user": ""} | FIGURES]}
    assert find_tiles(document) == [Tile(NAME, 80.4, 7.0, 10.4, 2.2, 0, 0)]


def test_a_missing_or_absurd_figure_is_unknown():
    (tile,) = find_tiles({NAME: {"idle": "N/A", "exec": 4000, "pload": None, "aload": 1}})
    assert tile == Tile(NAME, aload_percent=1)


def test_tiles_with_other_names_keep_them_and_a_header_has_none():
    assert [tile.id for tile in find_tiles({"a": {"name": "north"} | FIGURES, "b": FIGURES})] == [
        "north",
        "/b",
    ]
    assert find_tiles({"platform": "x", "columns": dict.fromkeys(FIGURES, "percent")}) == []


def test_a_table_row():
    assert parse_table_row(f"12:00:01 {NAME} 80.4 7.0 10.4 2.2 0.0 0.0  4321  alice python train.py") == (
        "12:00:01 ",
        TILE,
    )
    assert parse_table_row(f"{NAME} 80.4 7.0") is None
    assert parse_table_row(f"cannot open {NAME} because it is not in a good state") is None


KEYS = st.sampled_from([*BOTH, "tiles", "rdu", "id", "0", NAME]) | st.text(max_size=3)
LEAVES = st.none() | st.text(max_size=5) | st.floats() | st.integers() | st.just(FIGURES)


@given(st.recursive(LEAVES, lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner, max_size=3)))
def test_any_json_gives_only_plausible_tiles(document):
    assert all(tile.id and 0 <= (tile.exec_percent or 0) <= 100 for tile in find_tiles(document))
