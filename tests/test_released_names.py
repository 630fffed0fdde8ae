"""A program written against the first release keeps working."""

import importlib
import inspect
import json
import subprocess
import sys
from functools import reduce

import pytest

from perfmon._moved import MOVED


def problem_with(place, parameters):
    module, name = place.split(":")
    try:
        thing = reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        return str(error)
    if parameters is None:
        return None
    named = [parameter for parameter in parameters if not parameter[1].startswith("VAR")]
    required = [parameter for parameter in named if parameter[2]]
    try:
        for given in (named, required):
            positional = [name for name, kind, _ in given if kind != "KEYWORD_ONLY"]
            keywords = {name: 0 for name, kind, _ in given if kind == "KEYWORD_ONLY"}
            bound = inspect.signature(thing).bind(*positional, **keywords)
            # Each value is its parameter's old name, so a parameter that was renamed or moved shows.
            if any(bound.arguments.get(name) != name for name in positional):
                return f"its parameters are no longer {positional}"
    except TypeError as error:
        return str(error)
    return None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_released_name_takes_the_calls_that_it_took(fixtures):
    released = json.loads((fixtures / "released" / "names.json").read_text())
    problems = {place: problem_with(place, parameters) for place, parameters in released.items()}
    assert len(problems) == 853
    assert {place: problem for place, problem in problems.items() if problem} == {}


def test_a_moved_name_is_the_same_object_and_says_where_it_went():
    from perfmon.collectors.system.procfs import stat

    with pytest.warns(DeprecationWarning, match="now perfmon.collectors.system.procfs.stat"):
        assert importlib.import_module("perfmon.collectors.procfs").stat is stat
    with pytest.raises(AttributeError):
        importlib.import_module("perfmon.collectors.procfs").no_such_name  # noqa: B018


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("module", "names"),
    [("diagnosis.loader_rules", {"slow_storage", "no_workers"}), ("diagnosis.claims", {"Claim", "Ledger"})],
)
def test_a_star_import_gives_what_it_gave(module, names):
    imported = {}
    exec(f"from perfmon.{module} import *", imported)
    assert names <= imported.keys()


def test_the_product_uses_no_old_place():
    gone = [f"perfmon.{place}" for place in MOVED if ":" not in place]
    code = f"""
import importlib, pkgutil, sys, perfmon
for module in pkgutil.walk_packages(perfmon.__path__, "perfmon."):
    if "._" not in module.name:
        importlib.import_module(module.name)
del sys.modules["perfmon._retired.ui"]  # the walk itself imports every package
print([name for name in sys.modules if name in {gone} or name.startswith("perfmon._retired.")])
"""
    command = [sys.executable, "-W", "error:perfmon:DeprecationWarning", "-c", code]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
