"""What a piece of work costs, how that is measured, and the table that shows it."""

import json
import math
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Cost:
    cpu: float  # user and system seconds, of all threads
    wall: float
    memory: float = 0  # a process's peak resident bytes

    def __sub__(self, earlier: "Cost") -> "Cost":
        return Cost(self.cpu - earlier.cpu, self.wall - earlier.wall, self.memory)

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.cpu * times, self.wall * times)


@dataclass(frozen=True)
class Run:
    """A command that has ended."""

    cost: Cost
    output: str
    log: list[tuple[dict[str, Any], Cost]]  # each JSON line of its standard error, and the cost until then

    def until(self, message: str) -> Cost:
        """Returns the cost up to the first time that a message was logged."""
        return self.each(message)[0][1]

    def each(self, message: str) -> list[tuple[dict[str, Any], Cost]]:
        return [(line, cost) for line, cost in self.log if line.get("msg") == message]


def cpu_seconds(pid: int) -> float:
    """Returns a process's user and system time so far, on Linux."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(command: list[str], scratch: Path) -> Run:
    """Runs a command to its end, and ends the benchmark if it fails."""
    log, errors, began = [], [], time.perf_counter()
    with (scratch / "output").open("w+") as out:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=subprocess.PIPE)
        assert process.stderr
        for line in process.stderr:
            errors.append(line.decode(errors="replace"))
            if line.startswith(b'{"'):
                log.append((json.loads(line), Cost(cpu_seconds(process.pid), time.perf_counter() - began)))
        _, status, usage = os.wait4(process.pid, 0)
        cost = Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss * 1024)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed:\n{''.join(errors[-20:])}")
        out.seek(0)
        return Run(cost, out.read(), log)


def heading() -> None:
    print(f"{'':46}{'CPU s':>8}{'Wall s':>8}{'GB':>6}  {'Beside':36}{'CPU s':>8}{'Wall s':>8}  Its time over ours")


def row(what: str, ours: Cost, beside: str = "", theirs: Cost | None = None) -> None:
    """Prints a measurement beside a peer's or a limit. A ratio over 1 is in Starling's favour."""
    memory = f"{ours.memory / 1e9:6.2f}" if ours.memory else f"{'':6}"
    cpu = f"{'':8}" if math.isnan(ours.cpu) else f"{ours.cpu:8.2f}"
    text = f"{what:46}{cpu}{ours.wall:8.2f}{memory}  {beside:36}"
    if theirs:
        tick = 0.01  # the least CPU time that the system reports
        text += f"{theirs.cpu:8.2f}{theirs.wall:8.2f}"
        text += f"  {theirs.wall / max(ours.wall, 1e-6):.2f} in wall time"
        if not math.isnan(ours.cpu):
            text += f", {theirs.cpu / max(ours.cpu, tick):.2f} in CPU"
    print(text.rstrip(), flush=True)


def tenfold(what: str, small: Cost, large: Cost) -> None:
    row(what, large, "limit: 11 times the row above", small * 11)
