"""Train real models with the shipped node, and report what they gain on test questions.

Each row trains one model on one kind of task, at the node's defaults and as plain GRPO, for the same
seconds of rounds. The table gives greedy accuracy, strict and lenient, beside the starting model's.
It exits with status 1 if the defaults left any model clearly worse than it began, or made a node go back or stop.
"""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"
GRPO = ["--rule", "sapo", "--local", "8", "--external", "0"]  # at the same rate and temperature
ARMS = {"default": [], "grpo": GRPO}


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    questions: list[str]
    share: float = 1  # of --seconds
    training: tuple[str, ...] = ()  # flags that both arms need


def rows_of(args: argparse.Namespace) -> list[Row]:
    def files(pair: list[str]) -> list[str]:
        return ["--data", pair[0], "--eval-data", pair[1]]

    return [
        Row("gsm8k", args.larger if args.size == "card" else args.small, files(args.gsm8k), 2),
        Row("svamp", args.larger, files(args.svamp), 2),
        Row("countdown", args.small, ["--tasks", "countdown:3"]),
        Row("classes", args.small, files(args.classes)),
        Row("calculator", args.small, ["--tasks", "calculator:1"], 0.5, ("--supervised-steps", "5", "--lr", "5e-5")),
        Row("paper", args.small, ["--tasks", "paper"]),
    ]


def read_rounds(home: Path) -> list[dict[str, Any]]:
    path = home / "metrics.jsonl"
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []  # the last may be half written
    return [entry for entry in map(json.loads, lines) if "supervised_step" not in entry]


def seconds_of(rounds: list[dict[str, Any]]) -> float:
    return sum(float(r["step_time"]) for r in rounds)


class Scorecard:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.device = ["--device", "cuda" if args.size == "card" else "cpu", "--threads", str(args.threads)]

    def train(self, home: Path, flags: list[str], seconds: float) -> int:
        """Run a node until its rounds, earlier ones included, have taken so many seconds. Its exams do not count.

        Return how often it has gone back or stopped, since the weights that are measured no longer show that harm.
        """
        command = [self.args.starling, "node", "--home", str(home), "--api", "127.0.0.1:0", *self.device, *flags]
        with home.with_suffix(".log").open("a", encoding="utf-8") as log:
            node = subprocess.Popen(command, stdout=log, stderr=log)
            try:
                while node.poll() is None and seconds_of(read_rounds(home)) < seconds:
                    time.sleep(0.2)
            finally:
                node.send_signal(signal.SIGTERM)
                node.wait()
        if node.returncode != 0:
            print(f"The node stopped by itself; see {log.name}", file=sys.stderr)
        return Path(log.name).read_text(encoding="utf-8").count("has gone back to") + (node.returncode != 0)

    def measure(self, answers: Path, flags: list[str]) -> dict[str, Any]:
        command = [self.args.starling, "eval", "--json", "--greedy", "--questions", str(self.args.questions)]
        command += ["--answers", str(answers), "--log-level", "error", *self.device, *flags]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        return {key: result[key] for key in ("questions", "accuracy", "interval", "lenient_accuracy", "mean_length")}

    def record(self, point: dict[str, Any]) -> None:
        with (self.args.dir / "scorecard.jsonl").open("a", encoding="utf-8") as out:
            out.write(json.dumps(point) + "\n")
        entropy = f"{point['entropy']:.2f}" if "entropy" in point else "-"
        print(
            f"| {point['row']} | {point['arm']} | {point.get('seed', '-')} | {point['seconds']:.0f} "
            f"| {point['rounds']} | {point['accuracy']:.1%} | {point['lenient_accuracy']:.1%} "
            f"| {point['mean_length']:.0f} | {entropy} | {point.get('setbacks', '-')} |",
            flush=True,
        )

    def run_arm(self, row: Row, arm: str, seed: int) -> dict[str, Any]:
        home = self.args.dir / f"{row.name}-{arm}-{seed}"
        flags = ["--model", row.model, "--seed", str(seed), *row.questions, *row.training, *ARMS[arm], *self.args.flags]
        for done in range(1, self.args.points + 1):
            setbacks = self.train(home, flags, self.args.seconds * row.share * done / self.args.points)
            rounds = read_rounds(home)
            if not rounds:
                sys.exit(f"No round was done; see {home.with_suffix('.log')}")
            point = {"row": row.name, "arm": arm, "seed": seed, "seconds": seconds_of(rounds), "rounds": len(rounds)}
            point["setbacks"] = setbacks
            point["entropy"] = sum(r["entropy"] for r in rounds[-5:]) / len(rounds[-5:])
            # The newest weights, so that the node's choice of the best cannot hide a harmful default.
            point |= self.measure(home.with_suffix(".jsonl"), ["--home", str(home), "--newest"])
            self.record(point)
        shutil.rmtree(home / "checkpoints")
        return point

    def run(self, row: Row) -> bool:
        """Report one row, and say whether the defaults did no clear harm in it."""
        start = self.measure(self.args.dir / f"{row.name}-start.jsonl", ["--model", row.model, *row.questions])
        self.record({"row": row.name, "arm": "start", "seconds": 0, "rounds": 0} | start)
        ends = [(arm, self.run_arm(row, arm, seed)) for seed in self.args.seeds for arm in self.args.arms]
        defaults = [end for arm, end in ends if arm == "default"]
        return all(end["interval"][1] >= start["accuracy"] and not end["setbacks"] for end in defaults)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starling", help="the program")
    parser.add_argument("flags", nargs="*", help="after --, further flags for every node")
    parser.add_argument("--size", choices=["cpu", "card"], default="cpu", help="about an hour, or ten minutes")
    parser.add_argument("--dir", type=Path, default=Path("scorecard"), help="a new folder for logs and answers")
    parser.add_argument("--rows", nargs="+", help="only these")
    parser.add_argument("--arms", nargs="+", choices=list(ARMS), default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--seconds", type=float, help="of rounds in a run, twice that for arithmetic")
    parser.add_argument("--points", type=int, default=1, help="measurements of each run, at equal seconds")
    parser.add_argument("--questions", type=int, help="the most test questions of a row")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--small", default=SMALL, help="a name or a folder")
    parser.add_argument("--larger", default=LARGER, help="likewise")
    for name, source in {"gsm8k": "openai/gsm8k:main", "svamp": "ChilleD/SVAMP", "classes": "mteb/banking77"}.items():
        parser.add_argument(
            f"--{name}", nargs=2, metavar=("TRAIN", "TEST"), default=[f"{source}:train", f"{source}:test"]
        )
    args = parser.parse_intermixed_args()
    args.seconds = args.seconds or {"cpu": 150, "card": 25}[args.size]
    args.questions = args.questions or {"cpu": 300, "card": 1319}[args.size]
    names = [row.name for row in rows_of(args)]
    if unknown := set(args.rows or []) - set(names):
        parser.error(f"there is no row {unknown.pop()}; there are {', '.join(names)}")
    if args.dir.exists():
        parser.error(f"{args.dir} exists: give another --dir")
    return args


def main() -> None:
    args = parse_arguments()
    args.dir.mkdir(parents=True)
    print("| Row | Arm | Seed | Seconds | Rounds | Strict | Lenient | Tokens | Entropy | Setbacks |")
    print("|---" * 10 + "|", flush=True)
    card = Scorecard(args)
    harmed = [row.name for row in rows_of(args) if row.name in (args.rows or [row.name]) and not card.run(row)]
    if harmed:
        sys.exit(f"The defaults made the model worse on {', '.join(harmed)}")


if __name__ == "__main__":
    main()
