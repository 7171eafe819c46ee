"""The machine's limits, and the speed and memory of Starling's rounds beside TRL's."""

import functools
import itertools
import json
import math

from . import runs
from .runs import Setting, Timing, Workload

PARTS = "machine standard profile node threads prompts avx2 long ragged ragged_avx2 qwen gemma qwen35".split()


class Bench:
    def __init__(self, rounds: int, micro_batches: list[int] | None, precisions: list[str] | None) -> None:
        self.rounds, self.micro_batches, self.precisions = rounds, micro_batches, precisions

    @functools.cached_property
    def ours(self) -> Timing:
        return runs.starling(Workload(), self.rounds)

    def settings(self, workload: Workload, ours: Timing, micro_batches: list[int]) -> list[list[Setting]]:
        """TRL's settings to try, by precision. A processor that has bf16 may still be faster in float32."""
        sizes = sorted({math.gcd(size, 8 * workload.prompts) for size in self.micro_batches or micro_batches})
        precisions = self.precisions or sorted({ours.precision, "f32"})
        return [[Setting(precision, size) for size in sizes] for precision in precisions]

    def beside_trl(self, workload: Workload, ours: Timing) -> None:
        settings = itertools.chain(*self.settings(workload, ours, [16]))
        compare(ours, {setting: runs.trl(workload, self.rounds, ours, setting) for setting in settings})

    def machine(self) -> None:
        """The machine's limits, and matrix products at the training shapes"""
        rates = runs.machine()
        peak, bandwidth = rates.pop("Peak"), rates.pop("Bandwidth")
        print(f"  peak {peak:.0f} GFLOP/s, memory {bandwidth:.0f} GB/s")
        for name, rate in rates.items():
            print(f"  {name.removeprefix('Products/'):24}{rate:6.0f} GFLOP/s {rate / peak:5.0%}")

    def standard(self) -> None:
        """The standard round"""
        self.beside_trl(Workload(), self.ours)

    def profile(self) -> None:
        """Starling's time by kernel, in a standard round"""
        by_kernel(self.ours)

    def ragged(self) -> None:
        """The ragged round"""
        self.reasoning(Workload(completion_tokens=512, ragged=True))

    def ragged_avx2(self) -> None:
        """The ragged round in float32, both sides limited to AVX2"""
        self.reasoning(Workload(completion_tokens=512, ragged=True, avx2=True))

    def reasoning(self, workload: Workload) -> None:
        """TRL takes minutes a round, so it runs one a precision, with the micro-batch that was fastest on a sample."""
        ours = runs.starling(workload, self.rounds)
        report = json.loads(ours.report)
        print(f"  decode batch: {report['mean_decode_batch']:.1f} on average, {report['largest_decode_batch']} at most")
        by_kernel(ours)

        def fastest(settings: list[Setting]) -> Setting:
            sample = max(8, *(setting.micro_batch for setting in settings))

            def try_out(setting: Setting) -> float:
                seconds = runs.trl(workload, 1, ours, setting, update_only=sample).round
                print(f"  {setting.name:24}{seconds:7.2f} s to update on {sample}, {setting.precision}", flush=True)
                return seconds

            return min(settings, key=try_out) if len(settings) > 1 else settings[0]

        best = [fastest(settings) for settings in self.settings(workload, ours, [1, 2, 4, 8])]
        compare(ours, {setting: runs.trl(workload, 1, ours, setting) for setting in best})

    def node(self) -> None:
        """A real node on the standard prompts, where it has nothing to learn and only generates"""
        step, generate = runs.node_round(self.rounds)
        print(
            f"  step_time {step:.2f} s, generate_time {generate:.2f} s; bench generates in {self.ours.generate:.2f} s"
        )

    def threads(self) -> None:
        """Two threads against one"""
        one, two = (runs.starling(Workload(), self.rounds, threads) for threads in (1, 2))
        row("one thread", one)
        row("two threads", two)
        print(f"  {one.round / two.round:.2f} times as fast")

    def prompts(self) -> None:
        """Ten times the prompts"""
        few, many = self.ours, runs.starling(Workload(prompts=80), self.rounds)
        row("8 prompts", few)
        row("80 prompts", many)
        print(f"  {many.round / few.round:.1f} times the time, {many.memory / few.memory:.2f} times the memory")

    def avx2(self) -> None:
        """The standard round in float32, both sides limited to AVX2"""
        self.other(Workload(avx2=True))

    def long(self) -> None:
        """2 prompts, 256 new tokens"""
        self.other(Workload(prompts=2, completion_tokens=256))

    def qwen(self) -> None:
        """The standard round on Qwen2.5-0.5B's shape"""
        self.other(Workload(shape="qwen2.5-0.5b"))

    def gemma(self) -> None:
        """The standard round on Gemma-3-270M's shape"""
        self.other(Workload(shape="gemma-3-270m"))

    def qwen35(self) -> None:
        """The standard round on Qwen3.5-0.8B's shape"""
        self.other(Workload(shape="qwen3.5-0.8b"))

    def other(self, workload: Workload) -> None:
        self.beside_trl(workload, runs.starling(workload, self.rounds))


def row(name: str, timing: Timing) -> None:
    seconds = f"{timing.round:7.2f} s a round, {timing.generate:6.2f} s of it generating"
    print(f"  {name:24}{seconds}, {timing.memory / 1e9:5.2f} GB, {timing.precision}", flush=True)


def compare(ours: Timing, tries: dict[Setting, Timing]) -> None:
    for setting, timing in tries.items():
        row(setting.name, timing)
    row("Starling", ours)
    whole = min(timing.round for timing in tries.values()) / ours.round
    generation = min(timing.generate for timing in tries.values()) / ours.generate
    print(f"  Starling is {whole:.1f} times as fast; in generation, {generation:.1f} times")


def by_kernel(timing: Timing) -> None:
    for name, seconds in sorted(timing.kernels.items(), key=lambda kernel: -kernel[1]):
        if (part := seconds / sum(timing.kernels.values())) >= 0.001:
            print(f"  {name:24}{part:6.1%}", flush=True)
