"""Check that supervised steps train on the same tokens as TRL's SFTTrainer, and have the same first ten losses.

One file has reasoning traces, and the other has tool calls. The model is a random Qwen3, with the tests' small Qwen
tokenizer and Qwen3's own chat template, which TRL ships. Each file has 16 training rows, so that every step of both
programs takes them all.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers as tf
import trl

BATCH, STEPS, RATE = 16, 10, 1e-3
TOLERANCE = 1e-3  # of a loss; float32 sums differ in their order
TOKENIZER = Path(__file__).parent.parent / "engine/testdata/tokenizers/qwen"
SYSTEM = {"role": "system", "content": "Be exact."}
PARAMETERS = {"type": "object", "properties": {"sum": {"type": "string"}}, "required": ["sum"]}
TOOLS = [{"type": "function", "function": {"name": "add", "description": "Adds.", "parameters": PARAMETERS}}]

Row = dict[str, Any]


def trace(n: int) -> Row:
    """Odd rows have a second exchange, whose thought is in a field of its own."""
    messages = [
        SYSTEM,
        {"role": "user", "content": f"What is {n} + 7?"},
        {"role": "assistant", "content": f"<think>\nCount 7 on from {n}.\n</think>\n\nIt is \\boxed{{{n + 7}}}."},
    ]
    if n % 2:
        reply = {"role": "assistant", "reasoning_content": f"Double {n + 7}.", "content": f"\\boxed{{{2 * n + 14}}}"}
        messages += [{"role": "user", "content": "And twice that?"}, reply]
    return {"messages": messages}


def tool_use(n: int) -> Row:
    """Odd rows go on to the result and an answer. Even ones end with the call."""
    call = {"type": "function", "function": {"name": "add", "arguments": {"sum": f"{n} + 7"}}}
    messages: list[Row] = [
        SYSTEM,
        {"role": "user", "content": f"What is {n} + 7?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
    ]
    if n % 2:
        answer = f"I have asked the tool to add the two numbers, and it says that their sum is {n + 7}, as I thought."
        messages += [{"role": "tool", "content": str(n + 7)}, {"role": "assistant", "content": answer}]
    return {"messages": messages, "tools": TOOLS}


def make_model(folder: Path) -> None:
    tokenizer: Any = tf.AutoTokenizer.from_pretrained(TOKENIZER)
    tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates/qwen3.jinja").read_text(encoding="utf-8")
    tokenizer.save_pretrained(folder)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    tokens = {"vocab_size": max(tokenizer.get_vocab().values()) + 1, "eos_token_id": tokenizer.eos_token_id}
    config = tf.AutoConfig.for_model("qwen3", initializer_range=0.15, **shape, **heads, **tokens)
    torch.manual_seed(0)
    tf.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def in_starling(binary: str, model: Path, data: Path, rows: list[Row]) -> tuple[list[Row], list[Any], list[float]]:
    """Returns the rows that are trained on, their tokens with what is trained of them, and the losses."""

    def run(*args: str) -> str:
        command = [binary, *args, "--data", str(data), "--model", str(model), "--imitate", "whole"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def imitated() -> list[Any]:
        data.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return [json.loads(line).get("imitated") for line in run("data", "check", "--json").splitlines()]

    rows = [row for row, found in zip(rows, imitated(), strict=True) if found][:BATCH]  # the others are held out
    tokens = [[(token, span["trained"]) for span in row["spans"] for token in span["tokens"]] for row in imitated()]
    home = data.with_suffix(".home")
    steps = ["--rounds", "0", "--supervised-steps", str(STEPS), "--lr", str(RATE)]
    run("node", "--home", str(home), "--device", "cpu", "--precision", "f32", "--threads", "1", *steps)
    lines = (home / "metrics.jsonl").read_text(encoding="utf-8").splitlines()
    return rows, tokens, [json.loads(line)["loss"] for line in lines]


def in_trl(model: Path, rows: list[Row], thinking: bool) -> tuple[list[Any], list[float]]:
    config = trl.SFTConfig(
        output_dir=str(model.parent / "trl"),
        assistant_only_loss=True,
        per_device_train_batch_size=BATCH,
        max_steps=STEPS,
        learning_rate=RATE,
        lr_scheduler_type="constant",
        max_length=None,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    rows = [row | {"chat_template_kwargs": {"enable_thinking": thinking}} for row in rows]
    dataset = datasets.Dataset.from_list(rows, on_mixed_types="use_json")
    trainer: Any = trl.SFTTrainer(model=str(model), args=config, train_dataset=dataset)
    trainer.remove_callback(tf.PrinterCallback)
    tokens = []
    for example in trainer.train_dataset:
        batch = trainer.data_collator([example])
        tokens.append(list(zip(batch["input_ids"][0].tolist(), (batch["labels"][0] != -100).tolist(), strict=True)))
    trainer.train()
    return tokens, [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def agrees(binary: str, model: Path, make_row: Callable[[int], Row], thinking: bool) -> bool:
    name = make_row.__name__
    rows, tokens, losses = in_starling(binary, model, model.parent / f"{name}.jsonl", [make_row(n) for n in range(32)])
    their_tokens, their_losses = in_trl(model, rows, thinking)
    same = sum(ours == theirs for ours, theirs in zip(tokens, their_tokens, strict=True))
    trained = sum(is_trained for row in tokens for _, is_trained in row)
    gap = max(abs(ours - theirs) for ours, theirs in zip(losses, their_losses, strict=True))
    print(f"{name}: {same} of {len(rows)} rows have the same tokens and mask, with {trained} tokens trained")
    print(f"{name}: {len(losses)} losses, from {losses[0]:.4f} to {losses[-1]:.4f}, differ by at most {gap:.1e}")
    return same == BATCH and len(losses) == STEPS and gap < TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the starling program")
    binary = parser.parse_args().binary
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model"
        make_model(model)
        results = [agrees(binary, model, trace, thinking=True), agrees(binary, model, tool_use, thinking=False)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
