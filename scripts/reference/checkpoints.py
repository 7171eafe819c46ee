"""Token ids, rendered chats and log-probabilities of real checkpoints."""

import sys
from pathlib import Path

import torch
import transformers as tf
from huggingface_hub import hf_hub_download

from .common import TESTDATA, log_probs, write_json
from .texts import expectations

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen2.5-0.5B-Instruct"]

COUNTING = " ".join(f"Flock {n} has {n * n % 97} birds." for n in range(1, 40))
PAIRS = [
    ("The", " starling is a small bird that mimics what it hears."),
    ("Question: What is 17 * 3?\nAnswer:", " 17 * 3 = 51.\n#### 51"),
    ("def mean(values):\n", "    return sum(values) / len(values)\n"),
    ("你好, naïve café 😀", " привет\tzq~xj 0x1F"),
    (COUNTING, " Flock 40 has 48 birds. Flock 41 has 32 birds."),
]


def write() -> None:
    for name in MODELS:
        try:
            commit = Path(hf_hub_download(name, "config.json")).parent.name
        except Exception as error:  # the client has an error type for each way of being unavailable
            print(f"skipped {name}: {type(error).__name__}", file=sys.stderr)
            continue
        tokenizer = tf.AutoTokenizer.from_pretrained(name)
        model = tf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
        expected = dict(model=name, commit=commit, **expectations(tokenizer))
        pairs = [(tokenizer.encode(p), tokenizer.encode(c, add_special_tokens=False)) for p, c in PAIRS]
        pairs += [(chat["ids"], [*pairs[1][1], tokenizer.eos_token_id]) for chat in expected["chats"][:2]]
        with torch.no_grad():
            expected["scores"] = [
                dict(prompt=p, completion=c, logprobs=[round(x, 6) for x in log_probs(model, p, c).tolist()])
                for p, c in pairs
            ]
        write_json(TESTDATA / "checkpoints" / f"{name.split('/')[1].lower()}.json", expected)
