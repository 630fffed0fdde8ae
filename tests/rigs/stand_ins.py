"""The programs that vendor_tools.py installs: `stand_ins.py FOLDER TOOL ARGUMENTS...`. All data is simulated.

Like a C program, they hold back their output unless it goes to a terminal. Settings, in FOLDER/TOOL.json:

    every tool  fault: hang, die, garbage, error (exits 0) or no-driver; gpus: how many (2);
                busy: each GPU's percent; processes: [[gpu, pid]...]; lost: GPUs that are left out
    sntilestat  rdus (2); tiles_per_rdu (4); json: stdout, stderr, refused or no-tiles; max_count
    nvidia-smi  lacks: fields that it does not know; mig: GPUs in MIG mode; nics: how many
    rocm-smi    lacks: flags that it does not know; old_keys; warning: printed ahead of the JSON
"""

import json
import os
import pwd
import shutil
import struct
import sys
import time
from pathlib import Path

FOLDER, TOOL, ARGUMENTS = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
FIGURES = ("idle", "exec", "pload", "aload", "chkpt", "quiesce")


def settings():
    """The current settings, once any fault in them has been acted out."""
    while True:
        found = json.loads((FOLDER / f"{TOOL}.json").read_text())
        match found.get("fault"), TOOL:
            case None, _:
                return found
            case "die", _:
                os.kill(os.getpid(), 9)
            case "garbage", _:
                print("\x1b[2J@@ ,,, {not json")
                if TOOL in ("rocm-smi", "amd-smi", "hl-smi"):
                    sys.exit(0)
            case "no-driver", "nvidia-smi":
                print("Simulated: could not reach the NVIDIA driver.")
                sys.exit(9)
            case "no-driver", "rocm-smi" | "amd-smi":
                print("ERROR:root:Driver not initialized (simulated)", file=sys.stderr)
                sys.exit(0)
            case "error" | "no-driver", _:
                print("ERROR: the simulated runtime is not running", file=sys.stderr)
                sys.exit(0)
        time.sleep(0.1)


def option(name, default=None):
    joined = (argument.partition("=")[2] for argument in ARGUMENTS if argument.startswith(f"{name}="))
    return ARGUMENTS[ARGUMENTS.index(name) + 1] if name in ARGUMENTS else next(joined, default)


def gpus(found):
    """The index and the busy percent of each GPU that answers."""
    busy = found.get("busy") or [0] * found.get("gpus", 2)
    return [(index, percent) for index, percent in enumerate(busy) if index not in found.get("lost", ())]


def tile_rows(found, since, until):
    per_rdu = found.get("tiles_per_rdu", 4)
    rows = [
        {"name": f"/XRDU_{rdu // 2}/RDU_{rdu % 2}/TILE_{tile}"}
        | dict.fromkeys(FIGURES, 0.0)
        | {"idle": 100.0}
        for rdu in range(found.get("rdus", 2))
        for tile in range(per_rdu)
    ]
    for path in FOLDER.glob("tiles*.holder"):
        holder = json.loads(path.read_text())
        try:
            process = Path(f"/proc/{holder['pid']}")
            user = holder["user"] or pwd.getpwuid(process.stat().st_uid).pw_name
            command = holder["command"] or " ".join(
                (process / "cmdline").read_text().replace("\0", " ").split()
            )
        except OSError:  # the holder has gone
            continue
        spans = path.with_suffix(".spans").read_bytes()
        shares = dict.fromkeys(("exec", "pload", "aload"), 0.0)
        for start, end, pload, aload in struct.iter_unpack(
            "4d", spans[: len(spans) // 32 * 32][-32 * 4096 :]
        ):
            busy = 100 * max(0, min(end, until) - max(start, since)) / (until - since)
            for name, share in ("exec", 1 - pload - aload), ("pload", pload), ("aload", aload):
                shares[name] += busy * share
        shares["idle"] = max(0, 100 - sum(shares.values()))
        for tile in holder["tiles"] if holder["pid"] else ():
            rows[tile] |= {name: round(value, 1) for name, value in shares.items()}
            rows[tile] |= {"pid": holder["pid"], "user": user, "command": command}
    return rows


def sntilestat():
    found = settings()
    mode = found.get("json", "stdout") if "--json" in ARGUMENTS else "table"
    if mode == "refused":
        sys.exit("sntilestat: unrecognized option '--json'")
    seconds, out = int(option("-i", 5)), sys.stderr if mode == "stderr" else sys.stdout
    if mode != "table":
        print(json.dumps({"platform": "Simulated DataScale", "settings": {"interval": seconds}}), file=out)
    since = time.time()
    for _ in range(min(int(option("--count", 1)), found.get("max_count", 2**31))):
        time.sleep(max(0, since + seconds - time.time()))
        found, until = settings(), time.time()
        rows, since = tile_rows(found, since, until), until
        if mode != "table":
            print(
                json.dumps({"timestamp": round(until, 3), "tiles": [] if mode == "no-tiles" else rows}),
                file=out,
            )
            continue
        print("TILE                 %idle %exec %pload %aload %chkpt %quiesce    PID     USER COMMAND")
        for row in rows:
            holder = f" {row['pid']:7} {row['user']:>8} {row['command']}" if "pid" in row else ""
            line = row["name"] + "".join(f" {row[figure]:6.1f}" for figure in FIGURES) + holder
            print(line[: shutil.get_terminal_size().columns])


def nvidia_fields(found, index, busy):
    mig = index in found.get("mig", ())
    fields = {
        "index": index,
        "uuid": f"GPU-00000000-0000-0000-0000-{index:012}",
        "name": "Simulated H100 80GB",
        "pci.bus_id": f"00000000:{0x10 + index:02X}:00.0",
        "driver_version": "580.65.06",
        "utilization.gpu": "[N/A]" if mig else busy,
        "utilization.memory": "[N/A]" if mig else busy // 2,
        "memory.used": 2048,
        "memory.total": 81920,
        "memory.reserved": 512,
        "power.draw": f"{70 + 6.3 * busy:.2f}",
        "power.draw.instant": f"{71 + 6.3 * busy:.2f}",
        "enforced.power.limit": "700.00",
        "temperature.gpu": 40,
        "clocks.sm": 1980,
        "clocks.max.sm": 1980,
        "clocks.mem": 2619,
        "clocks_event_reasons.active": "0x0000000000000004",
        "clocks_throttle_reasons.active": "0x0000000000000004",
        "mig.mode.current": "Enabled" if mig else "Disabled",
    }
    return {name: value for name, value in fields.items() if name not in found.get("lacks", ())}


def nvidia_topology(found):
    """The first half of the GPUs and of the NICs is on NUMA node 0."""
    count, nics = len(gpus(found)), found.get("nics", 0)
    nodes = {f"GPU{i}": 2 * i // count for i in range(count)} | {
        f"NIC{i}": 2 * i // nics for i in range(nics)
    }
    print("\t\x1b[4m" + "\t".join([*nodes, "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"]) + "\x1b[0m")
    for label, node in nodes.items():
        links = [
            " X "
            if other == label
            else "NV18"
            if "NIC" not in label + other
            else "PXB"
            if at == node
            else "SYS"
            for other, at in nodes.items()
        ]
        print(
            "\t".join(
                [label, *links, *([f"{8 * node}-{8 * node + 7}", str(node), "", "N/A"] * ("GPU" in label))]
            )
        )
    print("\nNIC Legend:\n\n" + "".join(f"  NIC{i}: mlx5_{i}\n" for i in range(nics)))


def nvidia_smi():
    if ARGUMENTS == ["--help-query-gpu"]:
        found = json.loads((FOLDER / f"{TOOL}.json").read_text())
        print("".join(f'"{name}"\nA simulated field.\n\n' for name in nvidia_fields(found, 0, 0)))
    elif ARGUMENTS == ["topo", "-m"]:
        nvidia_topology(settings())
    elif option("--query-compute-apps"):
        found = settings()
        print("gpu_uuid, pid, used_gpu_memory [MiB], process_name")
        for index, pid in found.get("processes", ()):
            print(f"{nvidia_fields(found, index, 0)['uuid']}, {pid}, 2048 MiB, python")
    else:
        names = option("--query-gpu").split(",")
        while True:
            found = settings()
            for index, busy in gpus(found):
                fields = nvidia_fields(found, index, busy)
                if unknown := set(names) - fields.keys():
                    print(f"Simulated: there is no field {min(unknown)}.")
                    sys.exit(2)
                print(", ".join(str(fields[name]) for name in names))
            time.sleep(int(option("-lms")) / 1000)


def rocm_card(found, index, busy):
    old = found.get("old_keys")
    by_flag = {
        "--showproductname": {"Card series" if old else "Card Series": "Simulated Instinct MI210"},
        "--showuniqueid": {"Unique ID": f"0x{0xA0 + index:x}"},
        "--showbus": {"PCI Bus": f"0000:{0xC0 + index:02X}:00.0"},
        "--showuse": {"GPU use (%)": busy},
        "--showmemuse": {"GPU memory use (%)" if old else "GPU Memory Read/Write Activity (%)": busy // 2},
        "--showmeminfo": {"VRAM Total Memory (B)": 64 << 30, "VRAM Total Used Memory (B)": 2 << 30},
        "--showpower": {
            f"{'Average' if old else 'Current Socket'} Graphics Package Power (W)": 40.0 + 2 * busy
        },
        "--showmaxpower": {"Max Graphics Package Power (W)": 300.0},
        "--showtemp": {"Temperature (Sensor junction) (C)": 48.0},
        "--showclocks": {"sclk clock speed:": "(1700Mhz)", "mclk clock speed:": "(1600Mhz)"},
        "--showenergycounter": {"Accumulated Energy (uJ)": 5e9},
        "--showbw": {"Estimated maximum PCIe bandwidth over the last second (MB/s)": "12.500"},
    }
    return {key: str(value) for flag in ARGUMENTS for key, value in by_flag.get(flag, {}).items()}


def rocm_smi():
    found = settings()
    if unknown := set(ARGUMENTS) & set(found.get("lacks", ())):
        print(f"rocm-smi: error: unrecognized arguments: {min(unknown)}", file=sys.stderr)
        sys.exit(2)
    cards, processes = gpus(found), found.get("processes", ())
    used = {pid: [index for index, other in processes if other == pid] for _, pid in processes}
    if "--json" in ARGUMENTS:
        time.sleep(len(cards) if "--showbw" in ARGUMENTS else 0)
        system = {"Driver version": "6.8.5"}
        if "--showpids" in ARGUMENTS:
            system |= {f"PID{pid}": f"python, {len(own)}, {2 << 30}, 0, unknown" for pid, own in used.items()}
        print(found.get("warning", ""))
        print(json.dumps({f"card{i}": rocm_card(found, i, busy) for i, busy in cards} | {"system": system}))
    elif "--showpidgpus" in ARGUMENTS:
        for pid, own in used.items():
            print(f"PID {pid} is using {len(own)} DRM device(s):\n{' '.join(map(str, own))} ")
    else:
        for index, _ in cards:
            print(f"GPU[{index}]\t\t: PCI Bus: 0000:{0xC0 + index:02X}:00.0")
            print(f"GPU[{index}]\t\t: (Topology) Numa Node: {2 * index // len(cards)}")
        for cell in ("15", "1", "XGMI") if "--showtopo" in ARGUMENTS else ():  # weights, hops, types
            print("\n       " + "".join(f"GPU{index:<10}" for index, _ in cards))
            for index, _ in cards:
                print(
                    f"GPU{index:<4}" + "".join(f"{'0' if other == index else cell:<13}" for other, _ in cards)
                )


def log_call():
    with (FOLDER / f"{TOOL}.calls").open("a") as log:
        log.write(json.dumps({"pid": os.getpid(), "arguments": ARGUMENTS}) + "\n")


if __name__ == "__main__":
    log_call()
    {"sntilestat": sntilestat, "nvidia-smi": nvidia_smi, "rocm-smi": rocm_smi}[TOOL]()
