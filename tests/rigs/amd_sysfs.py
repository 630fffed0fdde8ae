"""A simulated /sys with AMD GPUs. Their IDs and addresses are those of the stand-in rocm-smi."""

import os


def write(folder, files):
    """Each file changes at once, as a kernel's does. None removes one."""
    for name, value in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if value is None:
            path.unlink()
        else:
            path.with_name("draft").write_text(f"{value}\n")
            path.with_name("draft").replace(path)


def add_card(sysfs, index):
    """Return the card's folder. Card numbers run against the PCI order, and card0 is a VGA chip."""
    device = sysfs / f"bus/pci/devices/0000:{0xC0 + index:02x}:00.0"
    files = {
        "unique_id": f"{0xA0 + index:x}",
        "gpu_busy_percent": 0,
        "mem_busy_percent": 7,
        "mem_info_vram_used": 3 << 30,
        "mem_info_vram_total": 64 << 30,
        "pp_dpm_sclk": "0: 500Mhz\n1: 1700Mhz *",
        "pcie_bw": "1000 3000 256",
        "hwmon/hwmon4/power1_average": 212_000_000,
        "hwmon/hwmon4/power1_cap": 300_000_000,
        "hwmon/hwmon4/temp1_input": 51_000,
        "hwmon/hwmon4/temp2_input": 58_000,
        "hwmon/hwmon4/freq1_input": 1_650_000_000,
        "hwmon/hwmon4/freq2_input": 1_600_000_000,
    }
    write(device, files)
    write(sysfs, {"class/drm/card0/device/vendor": "0x1a03"})
    (sysfs / f"class/drm/card{20 - index}").mkdir()
    (sysfs / f"class/drm/card{20 - index}/device").symlink_to(device)
    kfd = sysfs / "class/kfd/kfd"
    write(kfd / "topology/nodes/0", {"gpu_id": 0, "properties": "location_id 0\ndomain 0"})
    properties = f"simd_count 416\nlocation_id {0xC0 + index << 8}\ndomain 0"
    write(kfd / f"topology/nodes/{index + 1}", {"gpu_id": 5000 + index, "properties": properties})
    (kfd / "proc").mkdir(exist_ok=True)
    return device


def add_process(sysfs, pid, memory_by_card):
    """As in the kernel, it has a memory file for every card and a queue on those that it uses."""
    draft = sysfs / "class/kfd/kfd/draft"
    write(draft, {f"vram_{5000 + index}": memory_by_card.get(index, 4096) for index in range(8)})
    write(draft, {f"queues/{queue}/gpuid": 5000 + index for queue, index in enumerate(memory_by_card)})
    os.rename(draft, draft.with_name("proc") / str(pid))
