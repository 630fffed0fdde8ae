"""Stand-ins for names. Each keeps what the rules read in the name that it replaces, and nothing else."""

import re
import sys
from collections import defaultdict

from perfmon.diagnosis.loop import SERVER_PROGRAM
from perfmon.model import code
from perfmon.model.families import COMMAND_MARKS, COMPILERS, WORKER_NAME
from perfmon.samples import CONNECTING, NO_ANSWER_YET
from perfmon.samples.run import TASK_MARK
from perfmon.samples.stacks import Frame

REMOVED = "(message removed by --anonymise)"

_PROGRAMS = COMPILERS | {WORKER_NAME, "pt_main_thread", "srun", "mpirun", "torchrun", "bash", "sh"}
_PYTHON = re.compile(r"python[23]?(\.\d\d?)?")
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9]", re.IGNORECASE)
_SERIAL = re.compile(r"[0-9a-f]{8}[0-9a-f-]{4,}", re.IGNORECASE)  # as in a NIC named after its address
# What is installed may be the user's own package, so only these keep their files and functions.
_PUBLIC_PACKAGES = frozenset(
    {"torch", "torchvision", "torchaudio", "torchdata", "torchmetrics", "triton", "deepspeed", "safetensors"}
    | {"transformers", "accelerate", "datasets", "tokenizers", "tqdm", "tensorboard", "wandb", "ray"}
    | {"lightning", "pytorch_lightning", "lightning_fabric", "tensorflow", "keras", "jax", "nvidia"}
    | {"numpy", "scipy", "pandas", "pyarrow", "sklearn", "PIL", "cv2", "h5py", "albumentations", "librosa"}
    | {"webdataset", "fsspec", "requests", "urllib3", "botocore", "boto3", "mpi4py", "ipykernel", "IPython"}
)
# People add their own models to a fork of the one, and give the other's name to a package of their own.
_OFTEN_PRIVATE = re.compile(r"transformers/(?!trainer(_\w+)?\.py)|datasets[/.]")
_PLAIN_FUNCTIONS = frozenset(
    {"<module>", "<locals>", "<lambda>", "__getitem__", "__iter__", "__next__", "__call__", "__init__"}
    | {"main", "forward", "sleep", *code.COMPREHENSIONS, *code.DEVICE_WAITS, *code.CONVERSIONS}
)
_TELLING_WORDS = code.VALIDATION | code.NOT_VALIDATION


class StandIns:
    """The same name gets the same stand-in throughout, and different names get different ones."""

    def __init__(self) -> None:
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def _numbered(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        return f"{kind}{numbers.setdefault(name, len(numbers) + 1)}"

    def node(self, name: str) -> str:
        host, mark, task = name.partition(TASK_MARK)
        if mark and not task.isdecimal():
            task = self._numbered("task", task)
        return self._numbered("host", host) + mark + task

    def user(self, name: str) -> str:
        return self._numbered("user", name)

    def job(self, job_id: str) -> str:
        return self._numbered("job", job_id).removeprefix("job")

    def job_name(self, name: str) -> str:
        return self._numbered("name", name)

    def launch(self, name: str) -> str:
        return self._numbered("launch", name)

    def thread(self, name: str) -> str:
        return name if name == "MainThread" else self._numbered("thread", name)

    def device(self, name: str) -> str:
        """A slot is the same on every node of its kind."""
        return name if _PCI_ADDRESS.fullmatch(name) else self._numbered("device", name)

    def hardware(self, model: str) -> str:
        return _SERIAL.sub(lambda serial: self._numbered("serial", serial[0]), model)

    def links(self, by_label: dict[str, str]) -> dict[str, str]:
        return {self.hardware(label): link for label, link in by_label.items()}

    def message(self, text: str) -> str:
        """A message may quote any tool, and so any name."""
        return text if text in (CONNECTING, NO_ANSWER_YET) else REMOVED

    def program(self, path: str) -> str:
        name = path.rpartition("/")[2]
        return name if name in _PROGRAMS or _PYTHON.fullmatch(name) else self._numbered("program", name)

    def command(self, command: str) -> str:
        """Equal commands stay equal, which is how a forked worker is known."""
        server = SERVER_PROGRAM.match(command)
        program = server["server"].lower() if server else self.program(command.partition(" ")[0])
        marks = [mark for mark in COMMAND_MARKS if mark in command]
        return " ".join([program, self._numbered("arguments", command), *marks])

    def frame(self, frame: Frame) -> Frame:
        inside = code.library_path(frame.path)
        package = code.library(frame) or ""
        if code.is_standard(frame.path) and package in sys.stdlib_module_names:
            path = frame.path if frame.path.startswith("<frozen ") else f"/lib/python3.0/{inside}"
            return Frame(frame.function, path, frame.line, frame.calls)
        public = package in _PUBLIC_PACKAGES
        if public and frame.path.endswith(f"-packages/{inside}") and not _OFTEN_PRIVATE.match(inside or ""):
            return Frame(frame.function, f"/site-packages/{inside}", frame.line, frame.calls)
        file = f"{self._numbered('file', frame.path)}.py"
        folder = "/code"
        if inside:  # a private package, or code that a public one generated
            folder = f"/site-packages/{package if public else self._numbered('package', package)}"
        calls = tuple(map(self._function, frame.calls))
        return Frame(self._function(frame.function), f"{folder}/{file}", frame.line, calls)

    def _function(self, qualified: str) -> str:
        return ".".join(map(self._function_part, qualified.split(".")))

    def _function_part(self, name: str) -> str:
        if name in _PLAIN_FUNCTIONS:
            return name
        stand_in = self._numbered("function", name)
        if code.WRAPPERS.fullmatch(name):
            stand_in = f"wrapper_{stand_in}"
        return "_".join([stand_in, *sorted(code.words_of(name) & _TELLING_WORDS)])
