"""Time an epoch of supervised steps here and in TRL's SFTTrainer, one after the other on one CPU thread.

Both train every weight on the same worked sums of unequal lengths, 16 to a step. The figure is processor time, so a
busy machine changes it little. The first step of each, which warms it up, is left out.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers as tf
import trl

from bench.costs import cpu_seconds

BATCH = 16
SYSTEM = {"role": "system", "content": "Work step by step."}

Row = dict[str, Any]


def worked_sum(draw: random.Random) -> Row:
    numbers = [draw.randint(10, 99) for _ in range(draw.randint(3, 9))]
    question = f"A shop sold these numbers of pens on its first days: {', '.join(map(str, numbers))}. How many in all?"
    steps = [
        f"With day {day + 1} it has sold {sum(numbers[:day])} + {numbers[day]} = {sum(numbers[: day + 1])} pens."
        for day in range(1, len(numbers))
    ]
    reply = "\n".join([*steps, f"#### {sum(numbers)}"])
    return {
        "prompt": [SYSTEM, {"role": "user", "content": question}],
        "completion": [{"role": "assistant", "content": reply}],
    }


def training_rows(args: argparse.Namespace, data: Path) -> list[Row]:
    """Writes and returns an epoch of rows, none of which Starling holds out."""
    draw = random.Random(0)
    rows = [worked_sum(draw) for _ in range(2 * BATCH * args.steps)]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    command = [args.starling, "data", "check", "--json", "--imitate", "whole", "--data", str(data)]
    checked = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    rows = [row for row, line in zip(rows, checked, strict=True) if "imitated" in json.loads(line)]
    rows = rows[: BATCH * args.steps]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return rows


def in_starling(args: argparse.Namespace, data: Path) -> float:
    home = data.with_name("home")
    command = [args.starling, "node", "--home", str(home), "--model", args.model, "--data", str(data)]
    command += ["--device", "cpu", "--threads", "1", "--log-level", "error"]
    metrics = home / "metrics.jsonl"
    after_step: list[float] = []
    with subprocess.Popen([*command, "--rounds", "0", "--supervised-steps", str(args.steps + 2)]) as node:
        try:
            while len(after_step) <= args.steps:
                if node.poll() is not None:
                    raise SystemExit("the node stopped early")
                if metrics.exists() and metrics.read_bytes().count(b"\n") > len(after_step):
                    after_step.append(cpu_seconds(node.pid))
                time.sleep(0.01)
        finally:
            node.kill()  # its checkpoint is not wanted
    return after_step[-1] - after_step[0]


class Clock(tf.TrainerCallback):
    def __init__(self) -> None:
        self.after_step: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.after_step.append(time.process_time())


def in_trl(args: argparse.Namespace, rows: list[Row], folder: Path) -> float:
    torch.set_num_threads(1)
    config = trl.SFTConfig(
        output_dir=str(folder / "trl"),
        per_device_train_batch_size=args.micro_batch,
        gradient_accumulation_steps=BATCH // args.micro_batch,
        max_steps=args.steps + 1,
        max_length=None,
        use_cpu=True,
        bf16=args.precision != "f32",
        model_init_kwargs={"dtype": torch.bfloat16 if args.precision == "bf16" else torch.float32},
        gradient_checkpointing=args.checkpointing,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    clock = Clock()
    dataset = datasets.Dataset.from_list(rows)
    trainer: Any = trl.SFTTrainer(model=args.model, args=config, train_dataset=dataset, callbacks=[clock])
    trainer.remove_callback(tf.PrinterCallback)
    trainer.train()
    return clock.after_step[-1] - clock.after_step[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starling", help="the program")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=3, help="in an epoch")
    parser.add_argument("--micro-batch", type=int, choices=[1, 2, 4, 8, 16], default=4, help="TRL's")
    parser.add_argument("--precision", choices=["f32", "mixed", "bf16"], default="mixed", help="TRL's")
    parser.add_argument(
        "--checkpointing", action="store_true", help="have TRL recompute activations, as is its default"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        data = Path(name) / "sums.jsonl"
        rows = training_rows(args, data)
        ours, theirs = in_starling(args, data), in_trl(args, rows, Path(name))
    print(f"An epoch of {len(rows)} rows: Starling {ours:.1f} s, TRL {theirs:.1f} s, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
