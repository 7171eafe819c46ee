"""Measure what a small model gains from a larger teacher, against the same node alone.

The task is a chain of three additions and subtractions, such as 6 + 9 - 3 + 4. The teacher fills its library once.
Then, for each seed, a pupil in its swarm and a lone node train for the same processor time, with the same flags and
prompt. It exits with status 1 unless each pupil ends ten points above its lone node.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.costs import cpu_seconds

INSTRUCTION = (
    "Work step by step, one operation at a time. "
    "For 9 - 4 + 2 - 1, write: 9 - 4 = 5. 5 + 2 = 7. 7 - 1 = 6. The answer is 6."
)
QUESTIONS = ["--data", "train.jsonl", "--eval-data", "test.jsonl", "--system", INSTRUCTION, "--max-tokens", "128"]
SWARM = ["--swarm", "sums", "--swarm-key", "sums.key", "--listen", "127.0.0.1:0"]
DEVICE = ["--device", "cpu", "--threads", "1"]
TRAINING_ROWS, TEST_ROWS, GOAL = 2000, 200, 0.1


def write_questions(folder: Path) -> None:
    draw = random.Random(1)
    answers: dict[str, int] = {}
    while len(answers) < TRAINING_ROWS + TEST_ROWS:
        total = draw.randint(2, 9)
        chain = str(total)
        for _ in range(3):
            term = draw.randint(2, 9)
            if total > term and draw.random() < 0.5:
                total, chain = total - term, f"{chain} - {term}"
            else:
                total, chain = total + term, f"{chain} + {term}"
        answers[chain] = total
    lines = [json.dumps({"question": f"What is {chain}?", "answer": str(n)}) + "\n" for chain, n in answers.items()]
    (folder / "train.jsonl").write_text("".join(lines[:TRAINING_ROWS]), encoding="utf-8")
    (folder / "test.jsonl").write_text("".join(lines[TRAINING_ROWS:]), encoding="utf-8")


class Trial:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.starling = str(Path(args.starling).resolve())

    def ask(self, *flags: str) -> Any:
        command = [self.starling, *flags, "--json", "--log-level", "error"]
        return json.loads(subprocess.run(command, cwd=self.args.dir, stdout=subprocess.PIPE, check=True).stdout)

    @contextmanager
    def running(self, command: str, home: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
        """Yields a member once it has opened, and then stops it."""
        words = [self.starling, command, "--home", home, *flags]
        with (self.args.dir / f"{home}.log").open("w+", encoding="utf-8") as log:
            with subprocess.Popen(words, cwd=self.args.dir, stdout=log, stderr=log) as member:
                try:
                    while "Dashboard:" not in Path(log.name).read_text(encoding="utf-8"):
                        if member.poll() is not None:
                            sys.exit(f"It did not start; see {log.name}")
                        time.sleep(0.1)
                    yield member
                finally:
                    member.terminate()

    def fill(self) -> None:
        self.args.dir.mkdir(parents=True)
        write_questions(self.args.dir)
        self.ask("key", "new-swarm", "sums.key")
        asking = ["--model", self.args.teacher, "--completions", "1", "--max-requests", str(self.args.requests)]
        print(self.ask("teach", "--home", "teacher", "--seed", "1", *asking, *QUESTIONS, *SWARM, *DEVICE)["teaching"])

    def measure(self, name: str, *flags: str) -> dict[str, Any]:
        result: dict[str, Any] = self.ask("eval", "--greedy", "--answers", f"{name}.jsonl", *DEVICE, *flags)
        return result

    def train(self, home: str, seed: int, swarm: list[str]) -> dict[str, Any]:
        """The processor time is the whole node's, from the end of its first exam, which is kept short."""
        flags = ["--model", self.args.pupil, "--seed", str(seed), "--eval-questions", "8", "--eval-every", "100000"]
        metrics = self.args.dir / home / "metrics.jsonl"
        with self.running("node", home, *flags, *QUESTIONS, *swarm, *DEVICE) as node:
            while (
                node.poll() is None
                and "held-out" not in (self.args.dir / f"{home}.log").read_text().split("Dashboard:")[1]
            ):
                time.sleep(0.1)
            end = cpu_seconds(node.pid) + self.args.seconds
            while node.poll() is None and cpu_seconds(node.pid) < end:
                time.sleep(0.1)
        if node.returncode != 0:
            sys.exit(f"The node failed; see {self.args.dir / home}.log")
        rounds = [json.loads(line) for line in metrics.read_text(encoding="utf-8").splitlines()]
        result = self.measure(home, "--home", home, "--newest")
        shutil.rmtree(self.args.dir / home / "checkpoints")
        show(home, len(rounds), sum(r["groups_foreign"] for r in rounds), result)
        return result

    def pupil(self, seed: int) -> dict[str, Any]:
        """Each pupil has its own copy of the teacher's home, so that none learns from another."""
        keeper = f"library-{seed}"
        shutil.copytree(self.args.dir / "teacher", self.args.dir / keeper, ignore=shutil.ignore_patterns("peers*"))
        with self.running("teach", keeper, "--max-requests", "0"):
            address = self.ask("status", "--home", keeper)["addresses"][0]
            return self.train(f"pupil-{seed}", seed, [*SWARM, "--join", address])


def show(name: str, rounds: int, foreign: int, result: dict[str, Any]) -> None:
    scores = f"{result['accuracy']:.1%} | {result['lenient_accuracy']:.1%} | {result['mean_length']:.0f}"
    print(f"| {name} | {rounds} | {foreign} | {scores} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starling", help="the program")
    parser.add_argument("--dir", type=Path, default=Path("taught"), help="for the library, the logs and the answers")
    parser.add_argument("--teacher", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--pupil", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--requests", type=int, default=400, help="of the teacher, unless --dir has its library")
    parser.add_argument("--seconds", type=float, default=90, help="of processor time, for each node")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args = parser.parse_args()
    trial = Trial(args)
    if not args.dir.exists():
        trial.fill()
    print("| Run | Rounds | From the teacher | Strict | Lenient | Tokens |\n" + "|---" * 6 + "|", flush=True)
    show("start", 0, 0, trial.measure("start", "--model", args.pupil, *QUESTIONS))
    gains = [trial.pupil(seed)["accuracy"] - trial.train(f"alone-{seed}", seed, [])["accuracy"] for seed in args.seeds]
    print("The pupils' gains over the lone nodes, in points:", ", ".join(f"{100 * gain:+.1f}" for gain in gains))
    sys.exit(min(gains) < GOAL)


if __name__ == "__main__":
    main()
