"""Check a node's exports in the programs that they are for.

transformers and PEFT must give the node's own log-probabilities, and llama.cpp its greedy answers. Everything runs
on the CPU, in float32. llama.cpp is left out unless --llama-server names its server.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as tf

from reference.common import log_probs

TOLERANCE = 2e-3
MAX_TOKENS = 24
QUESTIONS = [
    "What is 17 + 25?",
    "Calculate 6 * 7 - 4.",
    "Convert 13 to base 2.",
    "Which is larger, 58 or 85?",
    "Name three birds.",
    "The capital of France is",
    "Translate 'good morning' into Spanish.",
    "Reverse the word: flock",
]
COMPLETION = " The answer is <answer>42</answer>, naïvely.\n"


class Node:
    """The trained model of a home, through the starling command."""

    def __init__(self, binary: str, home: str) -> None:
        self.binary = binary
        self.flags = ["--home", home, "--device", "cpu", "--precision", "f32"]

    def run(self, *args: str, stdin: str = "") -> str:
        command = [self.binary, *args, *self.flags]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout

    def export(self, kind: str, path: Path) -> Path:
        self.run("export", "--raw", "--format", kind, "--out", str(path))
        return path

    def score(self, prompts: list[Any]) -> list[dict[str, Any]]:
        lines = "".join(json.dumps({"prompt": prompt, "completion": COMPLETION}) + "\n" for prompt in prompts)
        return [json.loads(line) for line in self.run("score", stdin=lines).splitlines()]

    def ask(self, question: str) -> str:
        flags = ["--json", "--greedy", f"--max-tokens={MAX_TOKENS}"]
        return json.loads(self.run("ask", "--raw", *flags, question))["answer"]


def as_chat(question: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": question}]


@torch.no_grad()
def largest_gap(model: Any, scores: list[dict[str, Any]]) -> float:
    gaps = [log_probs(model, s["prompt_ids"], s["completion_ids"]) - torch.tensor(s["logprobs"]) for s in scores]
    return torch.cat(gaps).abs().max().item()


def report(passed: bool, finding: str) -> bool:
    print(f"{'ok  ' if passed else 'FAIL'} {finding}", flush=True)
    return passed


def check_transformers(node: Node, folder: Path, tokenizer: Any) -> tuple[bool, list[dict[str, Any]]]:
    """Also returns the node's scores."""
    chats = [as_chat(question) for question in QUESTIONS] if tokenizer.chat_template else []
    scores = node.score([*QUESTIONS, *chats])
    ids = [tokenizer.encode(question) for question in QUESTIONS]
    ids += [tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False) for chat in chats]
    same = sum(a == s["prompt_ids"] for a, s in zip(ids, scores, strict=True))
    gap = largest_gap(tf.AutoModelForCausalLM.from_pretrained(folder), scores)
    finding = f"transformers: {same} of {len(ids)} prompts have the same ids; log-probabilities within {gap:.1e}"
    return report(same == len(ids) and gap <= TOLERANCE, finding), scores


def check_peft(node: Node, folder: Path, scores: list[dict[str, Any]]) -> bool:
    try:
        node.export("peft", folder)
    except subprocess.CalledProcessError as error:
        if "trained in full" not in error.stderr:
            raise
        print("     PEFT: skipped, since the node has no adapter")
        return True
    config = peft.PeftConfig.from_pretrained(folder)
    base = tf.AutoModelForCausalLM.from_pretrained(config.base_model_name_or_path, dtype=torch.float32)
    untrained = largest_gap(base, scores)
    gap = largest_gap(peft.PeftModel.from_pretrained(base, folder), scores)
    return report(gap <= TOLERANCE, f"PEFT: log-probabilities within {gap:.1e}; {untrained:.1e} without the adapter")


def call(url: str, body: dict[str, Any] | None = None) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=600) as response:
        return json.load(response)


@contextmanager
def llama_server(binary: str, gguf: Path) -> Iterator[str]:
    """Serves a model on loopback, and yields its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    flags = f"--host 127.0.0.1 --port {port} --offline -c 512 -np 1 -t 1 -ngl 0 -fa off -ctk f32 -ctv f32".split()
    log = gguf.with_suffix(".log")
    with log.open("w") as out, subprocess.Popen([binary, "-m", gguf, *flags], stdout=out, stderr=out) as server:
        try:
            deadline = time.monotonic() + 600
            while server.poll() is None and time.monotonic() < deadline:
                try:
                    call(url + "/health")
                    break
                except OSError:
                    time.sleep(0.2)
            else:
                sys.exit(f"llama.cpp did not load the model:\n{log.read_text(errors='replace')[-2000:]}")
            yield url
        finally:
            server.terminate()


def check_llama_cpp(node: Node, binary: str, gguf: Path, is_chat: bool) -> bool:
    """llama.cpp gets only the question: the template, the tokens and the stopping are the file's."""
    greedy = {"temperature": 0, "max_tokens": MAX_TOKENS}
    same = 0
    with llama_server(binary, node.export("gguf", gguf)) as url:
        for question in QUESTIONS:
            if is_chat:
                reply = call(url + "/v1/chat/completions", {"messages": as_chat(question), **greedy})
                theirs = reply["choices"][0]["message"]["content"]
            else:
                question += " ="  # `ask` would add one for the starter model
                theirs = call(url + "/v1/completions", {"prompt": question, **greedy})["choices"][0]["text"]
            ours = node.ask(question)
            same += ours.strip() == theirs.strip()
            if ours.strip() != theirs.strip():
                print(f"     {question!r}: the node says {ours!r}, and llama.cpp {theirs!r}")
    return report(same == len(QUESTIONS), f"llama.cpp: {same} of {len(QUESTIONS)} greedy answers are the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", required=True, help="a node that has trained")
    parser.add_argument("--starling", default="bin/starling")
    parser.add_argument("--llama-server", metavar="PATH")
    args = parser.parse_args()
    tf.logging.disable_progress_bar()
    node = Node(args.starling, args.home)
    with tempfile.TemporaryDirectory() as scratch:
        folder = node.export("hf", Path(scratch, "hf"))
        tokenizer = tf.AutoTokenizer.from_pretrained(folder)
        passed, scores = check_transformers(node, folder, tokenizer)
        passed &= check_peft(node, Path(scratch, "peft"), scores)
        if args.llama_server:
            gguf = Path(scratch, "model.gguf")
            passed &= check_llama_cpp(node, args.llama_server, gguf, bool(tokenizer.chat_template))
    sys.exit(not passed)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(error.stderr)
