"""Keeps tokens, keys and passwords on command lines out of recordings."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from perfmon.samples import AnyReading, Sample
from perfmon.samples.devices import Gpu, Gpus, Tile, Tiles
from perfmon.samples.processes import Process, Processes
from perfmon.samples.run import RunResult

MASK = "***"

# How a secret's name ends, so that --hf-token is one while --tokenizer and --max-tokens are not.
_NAME = (
    r"(?:(?:token|key)(?:[_-]?(?:id|value|\d))?|api[_-]?keys|pass|pwd|auth|credentials?|signature|cookie"
    r"|(?:secret|password|passwd|passphrase)[\w.-]{0,32})"
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|\S)+"""
# Each keeps its first group and masks the rest.
_PATTERNS = (
    rf"""(?i)((?<![^\s"'=])-[\w.-]{{0,64}}?{_NAME}\s+)(?!--){_VALUE}""",  # --token VALUE
    rf"""(?i)({_NAME}\\?["']?(?:=|:\s*))(?!//){_VALUE}""",  # TOKEN=VALUE, "token": VALUE
    r"""(?i)(\bauthorization:\s*(?:(?:basic|bearer|token)\s+)?|\bbearer\s+)[^\s"']+""",
    r"(://[^\s/:@]{0,256}:)[^\s/]{1,256}(?=@)",  # a URL's password
    r"(\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[bp]-))(?=[\w-]{0,64}[A-Z])[\w-]{20,}",  # known shapes
)

Commanded = TypeVar("Commanded", Process, Tile, RunResult)


@lru_cache(maxsize=1024)
def mask(command: str) -> str:
    for pattern in _PATTERNS:
        command = re.sub(pattern, rf"\1{MASK}", command)
    return command


def without_secrets(sample: Sample) -> Sample:
    if sample.message:  # it may quote a tool's output
        sample = replace(sample, message=mask(sample.message))
    masked = _masked_reading(sample.reading)
    return replace(sample, reading=masked) if masked else sample


def _masked_reading(reading: AnyReading | None) -> AnyReading | None:
    """None if there is nothing to mask, as is usual."""
    if isinstance(reading, Gpus):
        if _any_secret(process.name for gpu in reading.gpus for process in gpu.processes or ()):
            return replace(reading, gpus=tuple(map(_masked_gpu, reading.gpus)))
    elif isinstance(reading, Processes):
        if _any_secret(process.command for process in reading.processes):
            return replace(reading, processes=tuple(map(_masked_command, reading.processes)))
    elif isinstance(reading, Tiles):
        if _any_secret(tile.command for tile in reading.tiles):
            return replace(reading, tiles=tuple(map(_masked_command, reading.tiles)))
    elif isinstance(reading, RunResult):
        return _masked_command(reading)
    return None


def _any_secret(commands: Iterable[str | None]) -> bool:
    return any(mask(command) != command for command in commands if command)


def _masked_command(record: Commanded) -> Commanded:
    return replace(record, command=record.command and mask(record.command))


def _masked_gpu(gpu: Gpu) -> Gpu:
    if not gpu.processes:
        return gpu
    return replace(gpu, processes=tuple(replace(p, name=p.name and mask(p.name)) for p in gpu.processes))
