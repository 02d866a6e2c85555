"""What this computer is."""

import os
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path


def is_mac() -> bool:
    return platform.system() == "Darwin"


def is_apple_silicon() -> bool:
    """False for an Intel build of Python under Rosetta, which cannot reach the Neural Engine."""
    return is_mac() and platform.machine() == "arm64"


def is_under_rosetta() -> bool:
    return is_mac() and not is_apple_silicon() and sysctl("sysctl.proc_translated") == "1"


def macos_version() -> tuple[int, ...]:
    return tuple(int(part) for part in platform.mac_ver()[0].split(".") if part)


def system_command(name: str) -> str:
    """An app or a launchd job may have no PATH, or one without /usr/sbin."""
    return shutil.which(name) or shutil.which(name, path="/usr/bin:/usr/sbin") or name


@cache
def sysctl(name: str) -> str:
    command = [system_command("sysctl"), "-n", name]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError:
        return ""
    return done.stdout.strip()


def performance_cores() -> int:
    """On Apple Silicon, all but the efficiency cores."""
    if is_mac() and (count := sysctl("hw.perflevel0.physicalcpu")).isdigit():
        # Where the first level is a few "super" cores, the performance cores are the second.
        second = sysctl("hw.perflevel1.physicalcpu")
        if second.isdigit() and sysctl("hw.perflevel1.name") == "Performance":
            return int(count) + int(second)
        return int(count)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def chip() -> str:
    if is_mac():
        return sysctl("machdep.cpu.brand_string") or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def describe() -> dict[str, str]:
    return {
        "chip": f"{chip()}, {performance_cores()} cores",
        "system": f"macOS {platform.mac_ver()[0]}" if is_mac() else platform.system(),
        "python": f"{platform.python_version()} ({platform.machine()})",
    }
