"""Stand-ins for amd-smi, xpu-smi, hl-smi, neuron-monitor and neuron-ls. All data is simulated.

They are run as those of stand_ins.py are, and have the same faults and `gpus`, `busy`, `processes` and
`lost`. Without `busy`, device N follows the work given to the SimTiles that start at tile 4N.

    amd-smi  rocm: 6 or 7 (7); uncorrected: each GPU's count of memory errors (0)
    xpu-smi  withheld: utilisation is N/A, as it is for an ordinary user
             tiles: how many of each GPU's two tiles its holder uses (2), or null if it refuses -t
    hl-smi   hidden: its table names no process, as in a container
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from stand_ins import ARGUMENTS, TOOL, gpus, log_call, option, settings, tile_rows


def devices(found, seconds=1.0):
    """Each one's number, busy percent and holder."""
    if "busy" in found:
        holders = dict(found.get("processes", ()))
        return [(index, busy, holders.get(index)) for index, busy in gpus(found)]
    tiles = tile_rows({"rdus": found.get("gpus", 2)}, time.time() - seconds, time.time())
    return [(i, round(100 - tiles[4 * i]["idle"]), tiles[4 * i].get("pid")) for i, _ in gpus(found)]


def address(index):
    return f"0000:{0xC0 + index:02x}:00.0"


def amd_entry(index, busy, pid):
    def figure(value, unit):
        return {"value": value, "unit": unit}

    if ARGUMENTS[0] == "static":
        asic = {"market_name": "Simulated Instinct MI300X", "asic_serial": f"0x{0xA0 + index:016X}"}
        return {"asic": asic, "bus": {"bdf": address(index)}, "driver": {"version": "6.14.14"}}
    if ARGUMENTS[0] == "process":
        info = {"name": "/home/alice/python", "pid": pid, "memory_usage": {"vram_mem": figure(2 << 30, "B")}}
        return {"process_list": [{"process_info": info if pid else "No running processes detected"}]}
    if "--ecc" in ARGUMENTS:
        return {"ecc": {"total_uncorrectable_count": settings().get("uncorrected", 0)}}
    return {
        "usage": {"gfx_activity": figure(busy, "%"), "umc_activity": "N/A"},
        "power": {"socket_power": figure(130 + 6 * busy, "W")},
        "temperature": {"edge": figure("N/A", "C"), "hotspot": figure(48, "C")},
        "mem_usage": {"total_vram": figure(196592, "MB"), "used_vram": figure(2048 if pid else 283, "MB")},
    }


def amd_smi():
    found = settings()
    entries = [{"gpu": device[0]} | amd_entry(*device) for device in devices(found)]
    is_wrapped = found.get("rocm", 7) == 7 and ARGUMENTS[0] != "process"
    print(json.dumps({"gpu_data": entries} if is_wrapped else entries, indent=4))


def xpu_dump():
    seconds = int(option("-i", 1))
    print(
        "Timestamp, DeviceId, GPU Utilization (%), GPU Power (W), GPU Frequency (MHz), "
        "GPU Core Temperature (Celsius Degree), GPU Memory Utilization (%), GPU Memory Used (MiB)"
    )
    for _ in range(int(option("-n", 2**31))):
        found = settings()
        for index, busy, pid in devices(found, seconds):
            shown, used = " N/A" if found.get("withheld") else f"{busy:.2f}", 32768 if pid else 28
            figures = f"{shown}, {280 + 3 * busy:.2f}, 1600.00, 38.50, {used / 1310.72:.2f}, {used:.2f}"
            print(f"{time.strftime('%H:%M:%S')}.000, {index:4}, {figures}")
        time.sleep(seconds)


def xpu_tile_dump():
    found, tile = settings(), int(option("-t"))
    in_use = found.get("tiles", 2)
    if in_use is None:
        sys.exit("Error: Tile not found")
    print("Timestamp, DeviceId, TileId, GPU Memory Used (MiB)")
    for is_first in (True, False):
        for index, _, pid in devices(found):
            used = 16384 if pid and tile < in_use else 39
            print(f"{time.strftime('%H:%M:%S')}.000, {index:4}, {tile:4}, {' N/A' if is_first else used}")


def xpu_smi():
    if "-t" in ARGUMENTS:
        xpu_tile_dump()
    elif ARGUMENTS[0] == "dump":
        xpu_dump()
    elif ARGUMENTS[0] in ("-v", "stats"):
        sys.exit("Simulated: there is no such command.")
    elif ARGUMENTS[0] == "ps":
        print("PID       Command             DeviceID       SHR            MEM")
        for index, _, pid in devices(settings()):
            print(f"{4194000:<10}{'xpu-smi':20}{index:<15}{0:<15}1966")
            if pid:
                print(f"{pid:<10}{'secret model':20}{index:<15}{0:<15}{32 << 20}")
    else:
        name = "Simulated Data Center GPU Max 1550"
        listed = [
            {"device_id": index, "device_name": name, "pci_bdf_address": address(index)}
            for index, _, _ in devices(settings())
        ]
        print(json.dumps({"device_list": listed}, indent=4))


def hl_smi():
    found = settings()
    if not ARGUMENTS:
        print("| Compute Processes:                                               AIP Memory |")
        print("|  AIP       PID   Type   Process name                             Usage      |")
        for index, _, pid in devices(found):
            shown = (pid, "C", "secretmodel", "97536MiB") if pid and not found.get("hidden") else ["N/A"] * 4
            print("| {:3} {:>10}   {:6} {:40} {:10} |".format(index, *shown))
        return
    names = option("-Q").split(",")
    units = {
        "utilization.aip": " [%]",
        "memory.used": " [MiB]",
        "memory.total": " [MiB]",
        "power.draw": " [W]",
    }
    print(", ".join(name + units.get(name, "") for name in names))
    for index, busy, pid in devices(found):
        fields = {
            "index": index,
            "module_id": 7 - index,
            "bus_id": address(index),
            "uuid": f"01P0-HL2080A0-15-SIMSIM-20-06-{index:02}",
            "name": "Simulated HL-225",
            "driver_version": "1.22.1",
            "utilization.aip": busy,
            "memory.used": 98304 if pid else 768,
            "memory.total": 98304,
            "power.draw": 90 + 4 * busy,
            "temperature.aip": 36,
        }
        print(", ".join(str(fields[name]) for name in names))


def neuron_runtime(core, busy, pid, count):
    """It lists the cores that it does not use too."""
    counters = {str(each): {"neuroncore_utilization": busy * (each == core)} for each in range(count)}
    parts = {str(each): {"tensors": (1 << 30) * (each == core)} for each in range(count)}
    used = {"neuron_device": 1 << 30, "usage_breakdown": {"neuroncore_memory_usage": parts}}
    report = {
        "neuroncore_counters": {"neuroncores_in_use": counters, "error": ""},
        "memory_used": {"neuron_runtime_used_bytes": used, "error": ""},
    }
    return {"pid": pid, "neuron_runtime_tag": "secretmodel", "error": "", "report": report}


def neuron_monitor():
    seconds = int(json.loads(Path(option("-c")).read_text())["period"][:-1]) if option("-c") else 5
    while True:
        cores = devices(settings(), seconds)
        hardware = {
            "neuron_device_type": "simulated trainium",
            "neuron_device_count": len(cores) // 2,
            "neuron_device_memory_size": 32 << 30,
            "neuroncore_per_device_count": 2,
        }
        runtimes = [neuron_runtime(*core, len(cores)) for core in cores if core[2]]
        instance = {"instance_name": "moonshot", "instance_id": "i-0123456789abcdef0"}
        report = {
            "neuron_runtime_data": runtimes,
            "instance_info": instance,
            "neuron_hardware_info": hardware,
        }
        print(json.dumps(report))
        time.sleep(seconds)


def neuron_ls():
    listed = [
        {"neuron_device": device, "bdf": address(device)[5:], "neuroncore_ids": [2 * device, 2 * device + 1]}
        for device in range(len(devices(settings())) // 2)
    ]
    print(json.dumps(listed, indent=4))


log_call()
globals()[TOOL.replace("-", "_")]()
