import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.recording import lines
from perfmon.recording.masking import mask, without_secrets
from perfmon.samples import Sample
from perfmon.samples.devices import Gpu, GpuProcess, Gpus, Tile, Tiles
from perfmon.samples.processes import Process, Processes
from perfmon.samples.run import RunResult

SECRET_FORMS = [
    "train.py --token {} --steps 5",
    "train.py --hf_token={} --steps 5",
    "train.py --wandb-api-key {} --steps 5",
    "train.py --apiKey {} --steps 5",
    "train.py -password {} --steps 5",
    "train.py --db-pass 'two {}' --steps 5",
    'train.py --secret-value="a {} b" --steps 5',
    "env AWS_SECRET_ACCESS_KEY={} train.py --steps 5",
    "docker run --env=HF_TOKEN={} --steps 5",
    "train.py logger.api_key={} --steps 5",
    "bash -c 'train.py --use-auth --token {} --steps 5'",
    """train.py --config '{{"password": "{}"}}' --steps 5""",
    "train.py --data https://me:{}@store.example/set --steps 5",
    "train.py --data https://store.example/set?a=1&token={} --steps 5",
    "curl -H 'Authorization: Bearer {}' --steps 5",
    "login.py hf_Abcdefghijklmnopqrst{} --steps 5",
]


@pytest.mark.parametrize("form", SECRET_FORMS)
def test_secrets_are_masked_and_the_rest_stays(form):
    masked = mask(form.format("s3cr3t"))
    assert "s3cr3t" not in masked
    assert masked.startswith(form.split()[0])
    assert "--steps 5" in masked


@pytest.mark.parametrize(
    "command",
    [
        "train.py --tokenizer gpt2 --max-tokens 512 --tokens-per-batch=9 --num_workers 2",
        "train.py --use_auth_token --keypoints 17 data/key value",
        "train.py --data https://store.example:8080/set --out hf_checkpoints_of_the_long_run",
    ],
)
def test_ordinary_options_are_left_alone(command):
    assert mask(command) == command


def test_every_place_that_holds_a_command_is_masked():
    command = "train.py --token s3cr3t"
    readings = [
        Processes(1.0, (Process(1, 0.0, 0, "python", "me", command),)),
        Tiles((Tile("/TILE_0", command=command), Tile("/TILE_1")), 1.0),
        Gpus((Gpu("a", 0, processes=(GpuProcess(1, name=command), GpuProcess(2))), Gpu("b", 1))),
        RunResult(command, 0, 1.0, 1.0, 1.0),
    ]
    samples = [Sample("n", "s", 1.0, 1.0, reading) for reading in readings]
    for sample in [*samples, Sample("n", "s", 1.0, 1.0, None, "failed", command)]:
        assert lines.encode(without_secrets(sample)) == lines.encode(sample).replace(b"s3cr3t", b"***")


@given(st.text(st.sampled_from("ab -=:'\"/@")), st.text("xyz0189+/", min_size=8))
def test_a_token_is_masked_whatever_precedes_it(before, secret):
    assert secret not in mask(f"{before} --token {secret}")
