"""Serves the released names in `perfmon._moved` at their old places, so that no shim file has to."""

import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from perfmon._moved import MOVED

_OLD_MODULES = {"perfmon." + place.partition(":")[0] for place in MOVED}
_OLD_PACKAGES = {module.rpartition(".")[0] for module in _OLD_MODULES}


def _look_up(module: str, name: str) -> object:
    """The `__getattr__` of a module that has lost names."""
    old = module.removeprefix("perfmon.")
    if name == "__all__":
        return _public_names(module)
    if f"{old}:{name}" in MOVED:
        new, _, new_name = MOVED[f"{old}:{name}"].partition(":")
    elif old in MOVED and not name.startswith("__"):
        new, new_name = MOVED[old], name
    else:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    value = getattr(import_module(f"perfmon.{new}"), new_name)
    message = f"{module}.{name} is internal, and is now perfmon.{new}.{new_name}"
    warnings.warn(message, DeprecationWarning, stacklevel=2)
    return value


def _public_names(module: str) -> list[str]:
    """What `from module import *` gave."""
    old = module.removeprefix("perfmon.")
    home = import_module(f"perfmon.{MOVED[old]}") if old in MOVED else sys.modules[module]
    moved = [place.partition(":")[2] for place in MOVED if place.startswith(f"{old}:")]
    return [name for name in (*vars(home), *moved) if not name.startswith("_")]


class _Loader(SourceFileLoader):
    """Loads a module as usual if it still has a file, and then adds the look-up."""

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        vars(module)["__getattr__"] = partial(_look_up, module.__name__)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _OLD_MODULES and name not in _OLD_PACKAGES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:  # a folder of stale bytecode passes for a package
            return ModuleSpec(name, _Loader(name, ""), is_package=name in _OLD_PACKAGES)
        if name in _OLD_MODULES:
            spec.loader = _Loader(name, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
