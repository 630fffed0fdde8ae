"""Three jobs in a real Slurm cluster, of which one is stalled and one hung, and a real Prometheus."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.rigs.simgpu import make_node
from tests.rigs.slurm import PERFMON, slurm_cluster
from tests.rigs.terminal import Terminal
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import RIGS

DEPLOY = Path(__file__).parents[2] / "deploy"
TRAINER = f"""
import os, signal, sys
sys.path.insert(0, {str(RIGS)!r})
from busy_node import trainer
gpu, kind = int(sys.argv[1]), sys.argv[2]
if kind == "hung":
    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGSTOP))
    signal.alarm(4)
trainer(gpu, 1, kind == "stalled")
"""
PROMETHEUS = """
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: perfmon
    static_configs:
      - targets: ["127.0.0.1:9847", "127.0.0.1:9100"]
"""
SERVER = "http://127.0.0.1:9090"  # the cluster has a network of its own


@pytest.fixture(scope="module")
def site():
    """The healthy job and the hung one share n1, which root exports. n2's metrics go through a text file."""
    if missing := [
        name for name in ("gcc", "prometheus", "prometheus-node-exporter") if not shutil.which(name)
    ]:
        pytest.skip(f"it needs {', '.join(missing)}")
    with slurm_cluster() as cluster:
        home = cluster.home
        variables = make_node(home / "gpus", 3)
        subprocess.run(["chmod", "-R", "a+rwX", home / "gpus"], check=True)
        env = ["env", *(f"{name}={value}" for name, value in variables.items())]
        (home / "trainer.py").write_text(TRAINER)
        (home / "prometheus.yml").write_text(PROMETHEUS)
        hasty = re.sub(r"for: \w+", "for: 2s", (DEPLOY / "alerts.yml").read_text()).replace("[10m]", "[10s]")
        (home / "alerts.yml").write_text(hasty)
        jobs = {}
        for gpu, (kind, node) in enumerate([("healthy", "n1"), ("hung", "n1"), ("stalled", "n2")]):
            script = shlex.join([*env, sys.executable, "trainer.py", str(gpu), kind])
            jobs[kind] = cluster.submit(script, "-w", node, "-c1", "--mem=200M", "-J", f"[b]{kind}$(id)")
        export = [PERFMON, "export", "--after", "1", "--on-finding", "cat >> alerts.jsonl"]
        node_exporter = [
            "--collector.disable-defaults",
            "--collector.textfile",
            "--collector.textfile.directory=.",
        ]
        servers = [
            cluster.command(*env, "SLURMD_NODENAME=n1", *export, root=True),
            cluster.command(*env, PERFMON, "export", "--textfile", "perfmon.prom", on="n2"),
            cluster.command(
                "prometheus-node-exporter", "--web.listen-address=127.0.0.1:9100", *node_exporter
            ),
            cluster.command(
                "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                "--web.listen-address=127.0.0.1:9090",
            ),
        ]
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(open(cluster.folder / "servers.log", "w"))
            for command in servers:  # what they start ends with the cluster
                server = stack.enter_context(
                    subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
                )
                stack.callback(server.kill)
            yield SimpleNamespace(cluster=cluster, env=env, jobs=jobs)


def query(site, expression):
    return json.loads(
        site.cluster.run("promtool", "query", "instant", "-o", "json", SERVER, expression).stdout
    )


def test_the_list_of_jobs_has_the_hung_one_first_and_opens_it(site):
    command = site.cluster.command(*site.env, PERFMON, "jobs")
    with (
        site.cluster.start(*site.env, PERFMON, "jobs", "--json") as as_json,
        site.cluster.start(*site.env, PERFMON, "jobs") as as_table,
        Terminal(command, (130, 30)) as terminal,
    ):
        terminal.wait_for(
            "3 running jobs", lambda text: re.search(r"> \d+ +\[b\]hung\$\(id\) +1 +hung", text), seconds=60
        )
        terminal.press("\r")
        terminal.wait_for(f"job {site.jobs['hung']}", "Timeline")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()
        hung, stalled, healthy = json.loads(as_json.communicate(timeout=60)[0])["jobs"]
        table = as_table.communicate(timeout=60)[0].splitlines()
    assert [hung["id"], stalled["id"], healthy["id"]] == [
        site.jobs[kind] for kind in ("hung", "stalled", "healthy")
    ]
    assert hung["findings"][0]["cause"] == "hang" and hung["lost_percent"] == 100 and hung["lost_seconds"] > 5
    assert stalled["verdict"]["state"] == "stall" and 30 < stalled["lost_percent"] < 80
    assert healthy["busy_percent"] > 70 and healthy["devices"] == 1
    assert [row.split()[0] for row in table[:4]] == ["job", hung["id"], stalled["id"], healthy["id"]]
    assert "The job is hung: the trainer is stopped" in table[1]
    wait_for(lambda: "perfmon" not in site.cluster.steps(hung["id"]))


def test_root_runs_the_command_for_another_users_hung_job(site):
    path = site.cluster.home / "alerts.jsonl"
    wait_for(lambda: path.exists() and '"cause":"hang"' in path.read_text())
    alerts = [json.loads(line) for line in path.read_text().splitlines()]
    (hang,) = [alert for alert in alerts if alert["finding"]["cause"] == "hang"]
    assert (hang["job"]["id"], hang["job"]["user"]) == (site.jobs["hung"], "alice")


def test_prometheus_fires_the_alerts_and_answers_each_of_the_dashboards_questions(site):
    def firing():
        alerts = query(site, 'ALERTS{alertstate="firing"}')
        return {(alert["metric"]["alertname"], alert["metric"].get("job_id")) for alert in alerts}

    wait_for(
        lambda: (
            {("PerfmonJobHung", site.jobs["hung"]), ("PerfmonJobStalled", site.jobs["stalled"])} <= firing()
        )
    )
    assert site.jobs["healthy"] not in {job for _, job in firing()}
    for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
        (target,) = panel["targets"]
        expression = re.sub(r"\$__\w+", "1m", target["expr"]).replace("$job_id", ".*")
        assert query(site, expression) or "steps_per_second" in expression, panel["title"]  # these count none
