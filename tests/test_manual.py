"""The manual stays true: its links lead somewhere, its figures are the code's, and its walkthrough works."""

import importlib
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from perfmon.causes import Cause
from tests.rigs.commands import started

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
UNITS = {"": 1, "s": 1, "%": 0.01, "MB": 1e6}


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    parsed = tokens(page)
    headings = (
        parsed[place + 1].content for place, token in enumerate(parsed) if token.type == "heading_open"
    )
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [target for target in targets if target and "://" not in target]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in relative_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in relative_links(ROOT / "README.md")}
    assert set(DOCS.glob("*.md")) <= listed


def test_every_cause_has_a_section_under_its_word():
    assert {cause.value for cause in Cause} <= anchors(DOCS / "causes.md")


def constant(name):
    module, _, attribute = name.rpartition(".")
    package = "perfmon" if module.startswith("model.") else "perfmon.diagnosis"
    return getattr(importlib.import_module(f"{package}.{module}"), attribute)


def test_the_thresholds_are_those_of_the_code():
    rows = [line for line in (DOCS / "thresholds.md").read_text().splitlines() if "**" in line]
    assert rows
    for row in rows:
        _, subject, rule, names, _ = row.split("|")
        stated = [float(value) * UNITS[unit] for value, unit in re.findall(r"\*\*([\d.]+) ?(\S*?)\*\*", rule)]
        assert stated == pytest.approx([constant(name) for name in re.findall(r"`(\S+?)`", names)]), subject


def type_in(commands, folder):
    """What they print, on both streams, in a shell in which this environment is active."""
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}
    with started(["bash", "-ec", commands], environment, cwd=folder, stderr=subprocess.STDOUT) as shell:
        output, _ = shell.communicate(timeout=120)
    assert shell.returncode == 0, output
    return " ".join(output.replace("▌", "").split())


@pytest.mark.skipif(not find_spec("torch"), reason="the example needs PyTorch")
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a second worker needs a second core")
def test_the_walkthrough_goes_from_a_slow_job_to_a_measured_gain(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = [token.content for token in tokens(DOCS / "walkthrough.md") if token.info == "sh"]
    _install, look, lesson, measure, send = blocks

    seen = type_in(look, tmp_path)
    assert "the data loader has too few workers" in seen
    assert "num_workers=2" in seen

    assert "simulated" in type_in(lesson, tmp_path).lower()

    compared = type_in(measure, tmp_path)
    assert re.search(r"The second run steps [\d.]+× as fast", compared)
    assert "--workers 1 → 2" in compared
    assert "Went away too-few-workers" in compared

    type_in(send, tmp_path)
    assert "too few workers" in (tmp_path / "before.html").read_text()
    assert "<svg" in (tmp_path / "gain.html").read_text()
