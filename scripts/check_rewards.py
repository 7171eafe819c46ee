"""Checks rewards against the programs that they come from: python check_rewards.py bin/starling CHECK

`trl` gives the same completions to a real GRPOTrainer and to `starling data grade`, with reward functions from TRL's
source and, given --open-r1 CHECKOUT, from open-r1's. `judge` times default rounds with a slow and an instant judge.
`gym` and `verifiers` follow a recipe with the starter model, and need that library.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FROM_TRL = """
from trl import rewards as trl
from trl.rewards import accuracy_rewards
accuracy_rewards.GRADE_TIMEOUT = 600  # on a busy machine, its grader needs longer than its 30 s to start
accuracy, reasoning, think_format = trl.accuracy_reward, trl.reasoning_accuracy_reward, trl.think_format_reward
cosine = trl.get_cosine_scaled_reward(max_len=40)
repetition = trl.get_repetition_penalty_reward(ngram_size=2)
overlong = trl.get_soft_overlong_punishment(max_completion_len=30, soft_punish_cache=20)
FUNCTIONS = ["accuracy", "reasoning", "think_format", "cosine", "repetition", "overlong"]
"""
FROM_OPEN_R1 = """
import sys, unittest.mock
sys.path.insert(0, {source!r})
# Only its rewards for code use these, which need an older TRL and hosted sandboxes.
for module in "", ".code_providers", ".competitive_programming":
    sys.modules["open_r1.utils" + module] = unittest.mock.MagicMock()
from open_r1 import rewards as r1
r1_accuracy, r1_format, r1_tags, r1_length = r1.accuracy_reward, r1.format_reward, r1.tag_count_reward, r1.len_reward
r1_steps, r1_cosine = r1.reasoning_steps_reward, r1.get_cosine_scaled_reward(max_len=100)
r1_repetition = r1.get_repetition_penalty_reward(2, -1.0)
FUNCTIONS += [name for name in dir() if name.startswith("r1_")]
"""
SOLUTIONS = [r"$\frac{1}{3}$", r"$12$", "no formula"]
COMPLETIONS = [
    "<think>\nFirst, divide.\n</think>\n<answer>\n\\boxed{\\frac{1}{3}}\n</answer>",
    "<think>Step 1: add. Step 2: check.</think> So it is \\boxed{12}.",
    "\\boxed{\\frac{2}{6}}",
    "It is what it is what it is what it is, \\boxed{5} « é » 😀",
    "<think>\nIt never ends",
    "12",
]


def rewards_in_trl(folder: Path, functions: list[Any], rows: list[dict[str, Any]]) -> list[list[float]]:
    """Returns each function's reward for each completion of each row, with NaN for None."""
    from datasets import Dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import GRPOConfig, GRPOTrainer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tiny = LlamaConfig(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1)
    trainer = GRPOTrainer(
        LlamaForCausalLM(tiny),
        functions,
        GRPOConfig(str(folder), use_cpu=True, bf16=False, report_to="none"),
        Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    ids = [[*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id] for text in COMPLETIONS]
    said = [[{"role": "assistant", "content": text}] for text in COMPLETIONS]
    groups = [trainer._calculate_rewards([row] * len(said), [row["prompt"]] * len(said), said, ids) for row in rows]
    return [rewards for group in groups for rewards in group.tolist()]


def compare_with_trl(starling: str, folder: Path, open_r1: Path | None) -> bool:
    source = FROM_TRL + (FROM_OPEN_R1.format(source=str(open_r1.resolve() / "src")) if open_r1 else "")
    rows = [{"prompt": [{"role": "user", "content": f"Problem {i}"}], "solution": s} for i, s in enumerate(SOLUTIONS)]
    (folder / "functions.py").write_text(source)
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    defined: dict[str, Any] = {}
    exec(source, defined)
    names = defined["FUNCTIONS"]
    theirs = rewards_in_trl(folder, [defined[name] for name in names], rows)

    command = [starling, "data", "grade", "--data", "rows.jsonl", "--model", MODEL, "--reward-timeout", "10m"]
    command += [f"--reward=functions.py:{name}" for name in names]
    lines = [json.dumps({"row": row + 1, "completion": text}) for row in range(len(rows)) for text in COMPLETIONS]
    printed = subprocess.check_output(command, input="\n".join(lines), text=True, cwd=folder)
    ours = [json.loads(line) for line in printed.splitlines()]

    def same(a: float, b: float) -> bool:  # TRL keeps rewards as float32
        return math.isclose(a, b, abs_tol=1e-6) or math.isnan(a) and math.isnan(b)

    agree = {
        name: [same(line["parts"].get(name, math.nan), row[i]) for line, row in zip(ours, theirs, strict=True)]
        for i, name in enumerate(names)
    }
    sums = [sum(reward for reward in row if not math.isnan(reward)) for row in theirs]
    agree["their sum"] = [same(line["reward"], total) for line, total in zip(ours, sums, strict=True)]
    for name, results in agree.items():
        print(f"{name:14} {sum(results)} of {len(results)} agree")
    return all(map(all, agree.values()))


class Judge(BaseHTTPRequestHandler):
    delay = 0.0

    def do_POST(self) -> None:
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(self.delay)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": f"Score: {sum(asked) % 2}"}}]}).encode())

    def log_message(self, *_: Any) -> None:
        pass


def time_judge(starling: str, folder: Path) -> bool:
    (folder / "sums.csv").write_text("question\n" + "".join(f"{a}+{b}\n" for a in range(40) for b in range(40)))
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Judge)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    seconds = []
    for Judge.delay in 0.0, 0.5:
        home = folder / f"home-{Judge.delay}"
        command = [starling, "node", "--model", "starter", "--home", str(home), "--data", "sums.csv", "--seed", "1"]
        command += ["--rounds", "8", "--judge", f"http://127.0.0.1:{server.server_port}", "--judge-model", "any"]
        subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)
        rounds = [json.loads(line) for line in (home / "metrics.jsonl").read_text().splitlines()]
        seconds.append(statistics.median(line["step_time"] for line in rounds if "step_time" in line))
        print(f"with a judge of {Judge.delay} s, the median round takes {seconds[-1]:.2f} s")
    return seconds[1] - seconds[0] < 2


TASKSET = """
import verifiers.v1 as vf
class Data(vf.TaskData):
    answer: str
class Task(vf.Task[Data]):
    @vf.reward(weight=0.5)
    async def right(self, trace): return float(trace.last_reply == self.data.answer)
    @vf.reward(weight=0.5)
    async def tested(self, trace, runtime):
        return float((await runtime.run(["test", trace.last_reply, "=", self.data.answer], {})).exit_code == 0)
class Doubles(vf.Taskset[Task, vf.TasksetConfig]):
    def load(self): return [Task(Data(prompt=f"{n}+{n}", answer=str(2 * n)), self.config.task) for n in range(100)]
__all__ = ["Doubles"]
"""


def follow_recipe(starling: str, folder: Path, library: str) -> bool:
    """Trains for a round, and then has the reward tell a right reply to the first question from a wrong one."""
    (folder / "doubles.py").write_text(TASKSET)
    name, task, *flags = ("reasoning_gym", "chain_sum") if library == "gym" else (library, "doubles", "--unsandboxed")
    recipe = Path(__file__).resolve().parent / "rewards" / f"train_{name}.py"
    path = os.pathsep.join([os.path.dirname(starling), os.path.dirname(sys.executable), os.environ["PATH"]])
    place: dict[str, Any] = {"cwd": folder, "env": os.environ | {"PATH": path, "PYTHONPATH": str(folder)}, "text": True}
    flags += "--size 100 --model starter --home home --rounds 1 --eval-questions 2 --max-tokens 8".split()
    subprocess.run([sys.executable, recipe, task, *flags], check=True, **place)

    first = json.loads((folder / f"{task}.jsonl").read_text().splitlines()[0])
    replies = [first.get("answer", "0"), "<answer>no</answer>"]
    lines = "\n".join(json.dumps({"row": 1, "completion": reply}) for reply in replies)
    grade = [starling, "data", "grade", "--data", f"{task}.jsonl", "--reward", f"{recipe}:score"]
    rewards = [json.loads(line)["reward"] for line in subprocess.check_output(grade, input=lines, **place).splitlines()]
    print(f"{replies} earn {rewards}")
    return rewards == [1, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starling", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("check", choices=["trl", "judge", "gym", "verifiers"])
    parser.add_argument("--open-r1", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.check == "trl":
            sys.exit(not compare_with_trl(args.starling, Path(folder), args.open_r1))
        if args.check == "judge":
            sys.exit(not time_judge(args.starling, Path(folder)))
        sys.exit(not follow_recipe(args.starling, Path(folder), args.check))


if __name__ == "__main__":
    main()
