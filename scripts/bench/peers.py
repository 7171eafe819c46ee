"""The Python libraries' side of each feature. It prints the cost of one job, without the time to import them."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Job = Callable[[], object]


def load(model: str, dtype: str = "auto") -> tuple[Any, Any]:
    import transformers as tf

    tokenizer = tf.AutoTokenizer.from_pretrained(model, padding_side="left")
    return tf.AutoModelForCausalLM.from_pretrained(model, dtype=dtype), tokenizer


def read_rows(file: str, cache: str) -> Job:
    import datasets

    return lambda: datasets.load_dataset("json", data_files=file, cache_dir=cache)["train"][0]


def answer(model: str, conversations: str, tokens: str) -> Job:
    """Answers greedily, all in one batch."""
    weights, tokenizer = load(model)
    messages = json.loads(Path(conversations).read_text())

    def job() -> None:
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, padding=True, return_tensors="pt")
        weights.generate(**inputs, max_new_tokens=int(tokens), do_sample=False)

    return job


def supervised_steps(model: str, file: str, steps: str, lora_rank: str, folder: str) -> Job:
    import datasets
    import peft
    import trl

    config = trl.SFTConfig(
        output_dir=folder,
        per_device_train_batch_size=16,
        max_steps=int(steps),
        use_cpu=True,
        bf16=False,  # the weights are bf16 already, which is faster than autocast
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    lora = peft.LoraConfig(r=int(lora_rank), target_modules="all-linear") if int(lora_rank) else None
    rows = datasets.Dataset.from_list([json.loads(line) for line in Path(file).read_text().splitlines()])
    weights, tokenizer = load(model)
    trainer = trl.SFTTrainer(weights, config, train_dataset=rows, processing_class=tokenizer, peft_config=lora)
    return trainer.train


def export(model: str, folder: str) -> Job:
    load(model)  # which imports the model's code

    return lambda: [part.save_pretrained(folder) for part in load(model, "float32")]


def checksum(file: str) -> Job:
    return lambda: hashlib.file_digest(Path(file).open("rb"), "sha256")


def write(size: str, file: str) -> Job:
    """Writes so many bytes to the disk, which a trainer that stops for its checkpoints must wait for."""
    block = os.urandom(1 << 24)

    def job() -> None:
        with Path(file).open("wb") as out:
            for start in range(0, int(size), len(block)):
                out.write(block[: int(size) - start])
            os.fsync(out.fileno())
        Path(file).unlink()

    return job


def main() -> None:
    jobs: list[Callable[..., Job]] = [read_rows, answer, supervised_steps, export, checksum, write]
    job = {prepare.__name__: prepare for prepare in jobs}[sys.argv[1]](*sys.argv[2:])
    cpu, wall = time.process_time(), time.perf_counter()
    job()
    print(json.dumps({"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}))


if __name__ == "__main__":
    main()
