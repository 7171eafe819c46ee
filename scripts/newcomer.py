"""Measure what a newcomer inherits from a swarm whose trainers have all left.

A seed and some trainers meet over libp2p on loopback, and nobody is trusted. When the trainers are done, a node that
samples nothing joins the seed. The table compares it with a lone node, on greedy validation accuracy. Seconds are the
CPU time of the whole process, with its start, its exams and its catching up. It runs on Linux.
"""

import argparse
import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

from bench.costs import cpu_seconds

Curve = list[tuple[float, float]]  # CPU seconds, and accuracy in percent
Process = subprocess.Popen[bytes]


def accuracies(home: Path) -> list[float]:
    path = home / "metrics.jsonl"
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []  # the last may be half written
    return [100 * json.loads(line)["heldout"] for line in lines if '"heldout":' in line]


def seconds_to(goal: float, curve: Curve) -> float | None:
    return next((seconds for seconds, accuracy in curve if accuracy >= goal), None)


class Trial:
    def __init__(self, args: argparse.Namespace, seed: int) -> None:
        self.args, self.seed = args, seed

    def start(self, command: str, home: Path, flags: list[str]) -> Process:
        home.parent.mkdir(parents=True, exist_ok=True)
        with home.with_suffix(".log").open("w", encoding="utf-8") as log:
            line = [self.args.starling, command, "--home", str(home), "--tasks", self.args.tasks, *flags]
            return subprocess.Popen(line, stdout=log, stderr=log)

    def node(self, home: Path, rounds: int, exam_every: int, flags: list[str]) -> Process:
        flags = [*flags, "--model", self.args.model, "--seed", str(self.seed), "--threads", "1"]
        flags += ["--rounds", str(rounds), "--eval-every", str(exam_every)]
        return self.start("node", home, [*flags, "--eval-questions", str(self.args.questions)])

    def curve(self, home: Path, rounds: int, flags: list[str], goal: float = 101) -> Curve:
        """Run a node for so many rounds, or until it reaches the goal."""
        node, curve = self.node(home, rounds, self.args.exam_every, flags), Curve()
        while len(curve) < rounds // self.args.exam_every and seconds_to(goal, curve) is None:
            if node.poll() is not None:
                raise SystemExit(f"The node stopped; see {home.with_suffix('.log')}")
            time.sleep(0.05)
            curve += [(cpu_seconds(node.pid), accuracy) for accuracy in accuracies(home)[len(curve) :]]
        node.terminate()
        node.wait()
        shutil.rmtree(home / "checkpoints")
        return curve

    @contextmanager
    def swarm(self, folder: Path) -> Iterator[list[str]]:
        """Run a seed, and yield the flags that join it."""
        flags = ["--swarm", f"trial-{self.seed}", "--listen", "127.0.0.1:0"]
        seed = self.start("seed", folder / "seed", flags)
        try:
            status = [self.args.starling, "status", "--json", "--home", str(folder / "seed")]
            while (asked := subprocess.run(status, capture_output=True, check=False)).returncode != 0:
                if seed.poll() is not None:
                    raise SystemExit(f"The seed stopped; see {folder / 'seed.log'}")
                time.sleep(0.2)
            yield [*flags, "--join", json.loads(asked.stdout)["addresses"][0]]
        finally:
            seed.terminate()
            seed.wait()

    def inherit(self, size: int) -> tuple[float, Curve]:
        """Return the trainers' mean accuracy, and the newcomer's curve."""
        folder, rounds = self.args.dir / f"{size}-{self.seed}", self.args.rounds
        homes = [folder / f"trainer-{i}" for i in range(size)]
        with self.swarm(folder) as join:
            for trainer in [self.node(home, rounds, rounds, join) for home in homes]:
                trainer.wait()
            for home in homes:
                shutil.rmtree(home / "checkpoints")
            listening = [*join, "--local", "0", "--external", "16"]
            curve = self.curve(folder / "newcomer", self.args.newcomer_rounds or rounds, listening)
        return mean(accuracies(home)[-1] for home in homes), curve


def plot(curves: dict[int, list[Curve]], args: argparse.Namespace) -> None:
    import matplotlib.pyplot as plt  # noqa: PLC0415, since only --plot needs it

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "starling"})
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for size, seeds in curves.items():
        points = [mean(accuracy for _, accuracy in exams) for exams in zip(*seeds, strict=True)]
        axes.plot([args.exam_every * (i + 1) for i in range(len(points))], points, label=f"after {size} trainers")
    axes.set(xlabel="Rounds of the newcomer", ylabel="Validation accuracy (%)")
    axes.legend()
    figure.savefig(args.plot, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starling", help="the program")
    parser.add_argument("--dir", type=Path, default=Path("newcomer"), help="a new folder for homes and logs")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--tasks", default="search")
    parser.add_argument("--sizes", type=int, nargs="+", default=[8], help="trainers in a swarm")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--rounds", type=int, default=1400, help="of each trainer")
    parser.add_argument("--newcomer-rounds", type=int, help="if not as many")
    parser.add_argument("--lone-rounds", type=int, default=4000, help="the most that a lone node takes; 0 for none")
    parser.add_argument("--exam-every", type=int, default=50, help="rounds")
    parser.add_argument("--questions", type=int, default=300, help="in an exam")
    parser.add_argument("--plot", type=Path, help="an SVG file for the newcomers' mean curves")
    args = parser.parse_args()
    args.dir.mkdir(parents=True)

    print("| Trainers | Seed | Their accuracy | Newcomer's last | Its seconds to 90% of theirs | A lone node's |")
    print("|---" * 6 + "|", flush=True)
    curves: dict[int, list[Curve]] = {size: [] for size in args.sizes}
    for seed in args.seeds:
        for size in args.sizes:
            trial = Trial(args, seed)
            theirs, curve = trial.inherit(size)
            curves[size].append(curve)
            goal, home = 0.9 * theirs, args.dir / f"{size}-{seed}" / "alone"
            lone = trial.curve(home, args.lone_rounds, [], goal) if args.lone_rounds else []
            times = [
                f"{s:.1f}" if (s := seconds_to(goal, c)) else f"over {c[-1][0]:.1f}" if c else "-"
                for c in (curve, lone)
            ]
            print(f"| {size} | {seed} | {theirs:.1f}% | {curve[-1][1]:.1f}% | {' | '.join(times)} |", flush=True)
    if args.plot:
        plot(curves, args)


if __name__ == "__main__":
    main()
