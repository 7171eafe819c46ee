"""Run `starling bench` under CUPTI, and print where a prefill, a decode step and the update spend a card's time."""

import argparse
import collections
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Launch(NamedTuple):
    start: int  # in nanoseconds
    end: int
    name: str


def build_logger(source: Path, folder: Path) -> Path:
    """CUPTI comes with a toolkit, and with PyTorch's wheels."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    wheels = [wheel for path in sys.path for wheel in Path(path).glob("nvidia/*")]
    roots = [toolkit, toolkit / "extras" / "CUPTI", *wheels]
    libraries = [library for root in roots for library in sorted(root.glob("lib*/libcupti.so*"))]
    if not libraries:
        sys.exit("CUPTI was not found: set CUDA_HOME, or pip install nvidia-cuda-cupti")
    cupti, logger = libraries[0], folder / "kernel_times.so"
    includes = [f"-isystem{root / 'include'}" for root in [cupti.parents[1], *roots]]
    link = [str(cupti), f"-Wl,-rpath,{cupti.parent}", "-pthread"]
    subprocess.run(["g++", "-O2", "-shared", "-fPIC", *includes, str(source), *link, "-o", str(logger)], check=True)
    return logger


def read_log(path: Path) -> list[Launch]:
    whole_lines = path.read_text().split("\n")[:-1]
    fields = (line.split(" ", 2) for line in whole_lines)
    return sorted(Launch(int(start), int(end), name) for start, end, name in fields)


def last_round(launches: list[Launch]) -> list[Launch]:
    """Returns what lies between the last two optimizer steps that sampling follows, since the log's end is lost."""
    marks = [i for i, launch in enumerate(launches) if launch.name.startswith(("adamw", "sample"))]
    ends = [i for i, j in itertools.pairwise(marks) if launches[i].name[0] == "a" and launches[j].name[0] == "s"]
    if len(ends) < 2:
        sys.exit("the log holds no whole round")
    return launches[ends[-2] + 1 : ends[-1] + 1]


def show(title: str, launches: list[Launch], repeats: int = 1) -> float:
    """Prints a table, and returns the microseconds that one repeat takes."""
    times, covered = collections.defaultdict(list), 0
    for launch in launches:  # one that starts early is charged only for the time after the others have ended
        times[launch.name].append(max(launch.end - max(launch.start, covered), 0) / 1e3)
        covered = max(covered, launch.end)
    span, busy = (launches[-1].end - launches[0].start) / 1e3, sum(map(sum, times.values()))
    print(f"{title}: {span / repeats:.0f} µs, {busy / span:.0%} of it in {len(launches) / repeats:.0f} launches")
    for name, each in sorted(times.items(), key=lambda kernel: -sum(kernel[1]))[:16]:
        print(f"  {sum(each) / span:6.1%} {len(each) / repeats:6.0f} × {sum(each) / len(each):8.1f} µs  {name[:70]}")
    return span / repeats


def reading_time(weight_bytes: int) -> float:
    """Returns the fewest microseconds in which PyTorch reads so many bytes on the card."""
    import torch

    weights, times = torch.zeros(weight_bytes // 4, device="cuda"), []
    for _ in range(10):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        weights.sum()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logger", type=Path, required=True, help="kernel_times.cc")
    parser.add_argument("--log", type=Path, help="summarise this log in place of the command's")
    parser.add_argument("--weight-bytes", type=int, help="compare a decode step with reading so many")
    parser.add_argument("command", nargs="*", help="a bench of three rounds or more")
    a = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        logger, log = build_logger(a.logger, Path(folder)), a.log or Path(folder) / "times"
        if not a.log:
            injected = {"CUDA_INJECTION64_PATH": str(logger), "KERNEL_TIMES": str(log)}
            subprocess.run(a.command, env=os.environ | injected, check=True)
        launches = last_round(read_log(log))

    samples = [i for i, launch in enumerate(launches) if launch.name == "sample"]
    show("The prefill and the first step", launches[: samples[0] + 1])
    step = show("A decode step", launches[samples[0] + 1 : samples[-1] + 1], len(samples) - 1)
    show("The update", launches[samples[-1] + 1 :])
    if a.weight_bytes:
        reading = reading_time(a.weight_bytes)
        print(f"A step takes {step / reading:.1f} times the {reading:.0f} µs of reading the weights; the target is 2.5")


if __name__ == "__main__":
    main()
