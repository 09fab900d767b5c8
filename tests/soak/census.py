"""What the processes of this PID namespace hold."""

import contextlib
import os
from collections import Counter
from pathlib import Path


def holdings(pids):
    """Processes, threads, descriptors, namespaces that they are in or keep open, and unshared memory in MiB."""
    total, namespaces = Counter(processes=len(pids)), set()
    for pid in pids:
        with contextlib.suppress(OSError):
            process = Path(f"/proc/{pid}")
            status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
            total["threads"] += int(status["Threads"])
            total["memory"] += sum(int(status.get(name, "0").split()[0]) for name in ("RssAnon", "VmSwap")) / 1024
            descriptors = list((process / "fd").iterdir())
            total["descriptors"] += len(descriptors)
            for link in [*descriptors, *(process / "ns").iterdir()]:
                with contextlib.suppress(OSError):
                    if (target := os.readlink(link)).startswith(("net:", "mnt:", "pid:", "user:", "ipc:", "uts:")):
                        namespaces.add(target)
    return {**{name: round(count) for name, count in total.items()}, "namespaces": len(namespaces)}
