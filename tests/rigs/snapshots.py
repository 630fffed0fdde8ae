"""Reads the output of a running `perfmon --json`."""

import json
import time


def until(process, condition, seconds=60.0):
    """The nodes, by name, of the first snapshot for which `condition(nodes)` holds."""
    deadline = time.monotonic() + seconds
    for line in process.stdout:
        if condition(nodes := nodes_of(line)):
            return nodes
        assert time.monotonic() < deadline, f"still not true after {seconds:g} s: {line[:2000]}"
    raise AssertionError(f"perfmon ended: {process.stderr.read()}")


def nodes_of(text):
    return {node["name"]: node for node in json.loads(text)["nodes"]}


def link_of(node):
    return next(collector for collector in node["collectors"] if collector["name"] == "link")


def is_live(node):
    return link_of(node)["status"] == "ok" and not node["stale"] and bool(node["host"].get("cores"))
