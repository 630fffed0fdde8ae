"""Calls into pynvml in which one missing figure costs only that figure."""

from typing import Any

import pynvml

GONE = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)


class Lost(Exception):
    """The GPU has dropped off the bus, or needs a reset."""


class Calls:
    """One GPU's calls, by the names of pynvml's functions without their `nvml`."""

    def __init__(self) -> None:
        self.refusals: dict[str, str] = {}  # why each function's last call gave nothing
        self._missing: set[str] = set()

    def ask(self, function: str, *arguments: object) -> Any:
        """The function's result, or None. Raises Lost."""
        if function in self._missing:
            return None
        try:
            call = getattr(pynvml, "nvml" + function, None)  # an older binding lacks some too
            if call is None:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
            result = call(*arguments)
        except UnicodeDecodeError as error:  # the binding takes every name for UTF-8
            result = error.object.decode(errors="replace")
        except pynvml.NVMLError as error:
            if error.value in GONE:
                raise Lost(str(error)) from error
            if error.value == pynvml.NVML_ERROR_FUNCTION_NOT_FOUND:
                self._missing.add(function)
                self.refusals[function] = f"this driver lacks nvml{function}"
            else:
                self.refusals[function] = str(error)
            return None
        self.refusals.pop(function, None)
        return result

    def first(self, functions: tuple[str, ...], *arguments: object) -> Any:
        """The first result among a function and its predecessors."""
        results = (self.ask(function, *arguments) for function in functions)
        return next((result for result in results if result is not None), None)

    def found_nothing(self, function: str) -> bool:
        """Whether the last call worked but had nothing new, which NVML reports as an error."""
        return self.refusals.get(function) == str(pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND))
