"""What the reference scripts share."""

import json
import struct
import zlib
from pathlib import Path
from typing import Any

import torch

TESTDATA = Path(__file__).resolve().parents[2] / "engine" / "testdata"


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


def digest(ids: list[int]) -> int:
    """Stands in for a list of token ids, to keep thousands of them small. The twin of fixture.Digest."""
    return zlib.crc32(struct.pack(f"<{len(ids)}i", *ids))


def log_probs(model: Any, prompt: list[int], completion: list[int], temperature: float = 1.0) -> torch.Tensor:
    """The log-probability of each token of a completion, from one plain forward pass."""
    logits = model(torch.tensor([prompt + completion]), use_cache=False).logits[0, len(prompt) - 1 : -1]
    return torch.log_softmax(logits.float() / temperature, dim=-1)[range(len(completion)), completion]
