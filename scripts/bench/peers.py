"""The Python libraries' side of each feature. Each function prepares a job, and only that job is timed."""

import contextlib
import hashlib
import io
import json
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from .costs import Cost

Job = Callable[[], object]


def cost_here(prepare: Callable[..., Job], *arguments: object) -> Cost:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        job = prepare(*arguments)
        before = Cost(time.process_time(), time.perf_counter())
        job()
        return Cost(time.process_time(), time.perf_counter()) - before


def cost(prepare: Callable[..., Job], *arguments: object) -> Cost:
    """Times a job in a process of its own, which is forked from one that has imported the libraries."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["datasets", "peft", "trl.trainer.sft_trainer"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(cost_here, prepare, *arguments).result()


def load(model: str, dtype: str = "auto") -> tuple[Any, Any]:
    import transformers as tf

    tokenizer = tf.AutoTokenizer.from_pretrained(model, padding_side="left")
    return tf.AutoModelForCausalLM.from_pretrained(model, dtype=dtype), tokenizer


def read_rows(file: Path, cache: Path) -> Job:
    import datasets

    return lambda: datasets.load_dataset("json", data_files=str(file), cache_dir=str(cache))["train"][0]


def answer(model: str, messages: list[Any], tokens: int) -> Job:
    """Answers greedily, all in one batch."""
    weights, tokenizer = load(model)

    def job() -> None:
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, padding=True, return_tensors="pt")
        weights.generate(**inputs, max_new_tokens=tokens, do_sample=False)

    return job


def supervised_steps(model: str, file: Path, steps: int, lora_rank: int, folder: Path) -> Job:
    import datasets
    import peft
    import trl

    config = trl.SFTConfig(
        output_dir=str(folder),
        per_device_train_batch_size=16,
        max_steps=steps,
        use_cpu=True,
        bf16=False,  # the weights are bf16 already, which is faster than autocast
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    lora = peft.LoraConfig(r=lora_rank, target_modules="all-linear") if lora_rank else None
    rows = datasets.Dataset.from_list([json.loads(line) for line in file.read_text().splitlines()])
    weights, tokenizer = load(model)
    trainer = trl.SFTTrainer(weights, config, train_dataset=rows, processing_class=tokenizer, peft_config=lora)
    return trainer.train


def export(model: str, folder: Path) -> Job:
    load(model)  # which imports the model's code

    return lambda: [part.save_pretrained(folder) for part in load(model, "float32")]


def checksum(file: Path) -> Job:
    return lambda: hashlib.file_digest(file.open("rb"), "sha256")


def write(size: int, file: Path) -> Job:
    """Writes so many bytes to the disk, which a trainer that stops for its checkpoints must wait for."""
    block = os.urandom(1 << 24)

    def job() -> None:
        with file.open("wb") as out:
            for start in range(0, size, len(block)):
                out.write(block[: size - start])
            os.fsync(out.fileno())
        file.unlink()

    return job
