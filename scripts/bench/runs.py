"""Runs one measurement in a process of its own."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STARLING = str(ROOT / "bin" / "starling")
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Otherwise glibc maps and unmaps each large tensor, and TRL spends up to half its time on page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
ONLY_AVX2 = {
    "STARLING_CPU_KERNELS": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Workload:
    """The defaults are the standard workload."""

    shape: str = "smollm2-135m"
    prompts: int = 8
    prompt_tokens: int = 96
    completion_tokens: int = 32
    avx2: bool = False
    ragged: bool = False

    def flags(self, rounds: int) -> list[str]:
        sizes = {
            "prompts": self.prompts,
            "prompt-tokens": self.prompt_tokens,
            "completion-tokens": self.completion_tokens,
        }
        return [f"--{name}={value}" for name, value in (sizes | {"rounds": rounds}).items()]

    def environment(self) -> dict[str, str]:
        return ONLY_AVX2 if self.avx2 else {}


@dataclass(frozen=True)
class Setting:
    """What is tuned on TRL's side."""

    precision: str  # of its weights and optimizer
    micro_batch: int

    @property
    def name(self) -> str:
        return f"TRL, micro-batch {self.micro_batch}"


@dataclass(frozen=True)
class Timing:
    round: float
    generate: float
    memory: float  # the process's peak resident bytes
    precision: str
    kernels: dict[str, float] = field(default_factory=dict)  # seconds, in the last round
    report: str = ""  # Starling's JSON


def output_of(command: list[str], environment: dict[str, str]) -> tuple[str, float]:
    """Returns a command's standard output and its peak resident bytes."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        out.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed:\n{out.read()}{errors.read()}")
        return out.read(), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def starling(workload: Workload, rounds: int, threads: int = THREADS) -> Timing:
    command = [STARLING, "bench", "--json", "--device=cpu", f"--model=random:{workload.shape}", *workload.flags(rounds)]
    command.append(f"--lengths={'ragged' if workload.ragged else 'fixed'}")
    with tempfile.NamedTemporaryFile("r") as profile:
        environment = workload.environment() | {"STARLING_CPU_PROFILE": profile.name}
        text, memory = output_of([*command, f"--threads={threads}"], environment)
        result = json.loads(text)
        calls = [json.loads(line) for line in profile][-3:]  # generation, the gradient and the step
        kernels = {name: sum(call[name] for call in calls) for name in calls[0]}
        return Timing(result["round_seconds"], result["generate_seconds"], memory, result["precision"], kernels, text)


def trl(workload: Workload, rounds: int, ours: Timing, setting: Setting, update_only: int = 0) -> Timing:
    """Times TRL on Starling's round or, to compare micro-batches cheaply, only its update on so many completions."""
    script = str(Path(__file__).with_name("trl_round.py"))
    options = [f"--shape={workload.shape}", f"--precision={setting.precision}", f"--micro-batch={setting.micro_batch}"]
    options += [f"--update-only={update_only}", f"--ragged={ours.report if workload.ragged else ''}"]
    environment = workload.environment() | KEEP_FREED_MEMORY | {"HF_HUB_OFFLINE": "1"}
    text, memory = output_of(
        [sys.executable, script, *options, f"--threads={THREADS}", *workload.flags(rounds)], environment
    )
    result = json.loads(text.splitlines()[-1])
    return Timing(result["round_seconds"], result["generate_seconds"], memory, setting.precision)


def node_round(rounds: int) -> tuple[float, float]:
    """Returns step_time and generate_time of the fastest round of a lone node on the standard prompts.

    The node takes no step, since completions that are cut off earn nothing.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The node adds six bytes to each question, and the model's tokens are bytes.
        rows = [json.dumps({"prompt": "".join(random.choices("abcdefghijklmnop", k=90))}) for _ in range(200)]
        (folder / "rows.jsonl").write_text("\n".join(rows))
        data = [f"--data={folder}/rows.jsonl", "--reward-command=while read -r _; do echo 0; done"]
        sizes = ["--max-tokens=32", "--eval-questions=1", f"--rounds={1 + rounds}"]
        output_of(
            [STARLING, "node", "--device=cpu", "--model=random:smollm2-135m", f"--home={folder}/home", *data, *sizes],
            {},
        )
        lines = (folder / "home" / "metrics.jsonl").read_text().splitlines()
        return min((line["step_time"], line["generate_time"]) for line in map(json.loads, lines[-rounds:]))


def machine() -> dict[str, float]:
    """Returns the rates of the CPU package's benchmarks by name: GFLOP/s, or GB/s for Bandwidth."""
    text, _ = output_of(["go", "test", "./engine/internal/cpu", "-run=^$", "-bench=.", "-benchtime=20x"], {})
    rows = re.findall(r"^Benchmark(\S+?)(?:-\d+)?\s.*\s([\d.]+) G(?:FLOP|B)/s", text, re.MULTILINE)
    return {name: float(rate) for name, rate in rows}
