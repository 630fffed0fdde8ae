import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.collectors.doctor.anonymise import Anonymiser
from perfmon.collectors.pbs.batch_system import PBS
from perfmon.collectors.slurm.batch_system import SLURM
from perfmon.parsers.neuron import Reports
from perfmon.parsers.pbs import parse_jobs
from perfmon.parsers.slurm import parse_allocations


def listing(text, system):
    return Anonymiser(["ada"]).listing(text, system.raw_output.commands[-1].vocabulary.split())


def test_figures_keep_their_words_but_no_known_name_path_address_or_serial_number():
    text = (
        "adapter 1.22.1 0000:19:00.0 N/A ada on gpu7.lab.org, /home/bo/env/bin/amd-smi /dev/dri/card1 "
        "10.1.2.3 bo@lab.org GPU-5c3e9f1a-1111-2222-3333-abcdefabcdef 0xCE5D239FE548AF74"
    )
    assert Anonymiser(["ada", "gpu7", "gpu7.lab.org"]).figures(text) == (
        "adapter 1.22.1 0000:19:00.0 N/A name6 on name7, /name3 /dev/dri/card1 "
        "name4 name5 GPU-00000000-0000-0000-0000-000000000001 0x0000000000000002"
    )


@pytest.mark.parametrize("secret", ["/home/moonshot", "/lus/projects/moonshot", "gpu7.moonshot.org", "GPU7"])
def test_an_error_message_loses_a_folders_name_and_the_hosts_domain(secret):
    cleaned = Anonymiser(["gpu7"]).figures(f"Error: cannot open {secret}: denied")
    assert re.fullmatch("Error: cannot open /?name1: denied", cleaned)


@pytest.mark.parametrize("host", ["ip-10-20-30-40", "gpu-07", "node-a-12", "gpu[01-04]", "node-[1-4]"])
def test_a_host_is_a_name_though_it_is_made_of_slurms_words_and_numbers(host):
    assert re.fullmatch(r"NodeList=name1(-?\[.*\])?", listing(f"NodeList={host}", SLURM))


def test_a_jobs_own_variables_lose_their_names():
    job = {"Variable_List": {"PBS_NCPUS": 1, "MOONSHOT_DIR": 5, "secret": 6}, "run_count": 1}
    cleaned = json.loads(listing(json.dumps(job, indent=4, separators=(",", ":")), PBS))
    assert cleaned == {"Variable_List": {"PBS_NCPUS": 1, "name1": 5, "name2": 6}, "run_count": 1}


@given(st.text(max_size=20), st.text(max_size=20))
def test_no_word_of_a_value_survives_whatever_surrounds_it(before, after):
    value = f"{before} Zoë_moonshot {after}"
    text = json.dumps({"command": value}) + json.dumps({"name": value}, ensure_ascii=False)
    assert "moonshot" not in listing(text, PBS)


def test_slurms_answer_can_still_be_read():
    text = "JobId=7 JobName=moonshot\n UserId=bo(5) GroupId=lab(9) JobState=RUNNING TimeLimit=01:00:00"
    (job,) = parse_allocations(listing(text, SLURM))
    assert (job.name, job.user, job.state, job.limit_seconds) == ("name1", "name2", "RUNNING", 3600)


@pytest.mark.parametrize("name", ["2nodes-v19.json", "gpu-v2021.json"])
def test_real_qstat_output_loses_its_names_and_keeps_its_figures(captures, name):
    text = (captures / f"more/pbs-qstat-{name}").read_text()
    cleaned = listing(text, PBS)
    (before,), (after,) = parse_jobs(text), parse_jobs(cleaned)
    assert [*after.shares.values(), after.started] == [*before.shares.values(), before.started]
    assert [word for word in (before.name, before.user, *before.shares, "home") if word in cleaned] == []


def test_a_real_neuron_report_can_still_be_read(captures):
    text = (captures / "more/neuron-monitor-inf1-4procs.jsonl").read_text()
    assert Reports().parse(json.loads(listing(text, PBS))) == Reports().parse(json.loads(text))
