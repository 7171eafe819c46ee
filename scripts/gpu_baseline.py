"""Time the round of `starling bench` in transformers, on random weights of Qwen2.5-0.5B's shape.

The round is `generate`, then the policy gradient's backward pass, clipping and fused AdamW, all in bf16.
Prints one line of JSON, with the fastest round after a warm-up.
"""

import argparse
import json
import time
from typing import Any

import torch
import transformers


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--completions", type=int, default=8)
    parser.add_argument("--prompt-tokens", type=int, default=96)
    parser.add_argument("--completion-tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="use a toy model, to try the script without a card")
    return parser.parse_args()


def build_model(tiny: bool, device: str) -> Any:
    vocabulary, width, hidden, layers = (257, 56, 64, 2) if tiny else (151936, 896, 4864, 24)
    config = transformers.Qwen2Config(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=hidden,
        num_hidden_layers=layers,
        num_attention_heads=14,
        num_key_value_heads=2,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        return transformers.Qwen2ForCausalLM(config).to(torch.bfloat16)


def generate(model: Any, a: argparse.Namespace) -> Any:
    prompts = torch.randint(model.config.vocab_size, (a.prompts, a.prompt_tokens), device=a.device)
    # The model has no end token, so every completion has its full length.
    sequences = model.eval().generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        num_return_sequences=a.completions,
        max_new_tokens=a.completion_tokens,
        do_sample=True,
        top_k=0,
    )
    assert sequences.shape == (a.prompts * a.completions, a.prompt_tokens + a.completion_tokens)
    return sequences


def update(model: Any, optimizer: Any, sequences: Any, new_tokens: int, piece: int) -> None:
    advantages = torch.arange(len(sequences), device=sequences.device) % 2 * 2.0 - 1
    for tokens, advantage in zip(sequences.split(piece), advantages.split(piece), strict=True):
        logits = model.train()(tokens[:, :-1], logits_to_keep=new_tokens, use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), tokens[:, -new_tokens:].flatten(), reduction="none"
        )
        ((losses.view(-1, new_tokens) * advantage[:, None]).sum() / (len(sequences) * new_tokens)).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()


def main() -> None:
    a = parse_arguments()
    on_card = a.device.startswith("cuda")
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # which plans anew for each length, and is then no faster
    model = build_model(a.tiny, a.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, weight_decay=0, fused=True)

    # Pieces are as large as surely fit: a token takes under 3 MB in the backward pass.
    free = torch.cuda.mem_get_info(a.device)[0] if on_card else 8e9
    piece = max(1, int(0.6 * free / (3e6 * (a.prompt_tokens + a.completion_tokens))))

    def now() -> float:
        if on_card:
            torch.cuda.synchronize(a.device)
        return time.perf_counter()

    rounds = []
    for _ in range(1 + a.rounds):
        start = now()
        sequences = generate(model, a)
        generated = now()
        update(model, optimizer, sequences, a.completion_tokens, piece)
        rounds.append((now() - start, generated - start))
    total, generating = min(rounds[1:])
    result = {
        "round_seconds": total,
        "generate_seconds": generating,
        "update_seconds": total - generating,
        "peak_memory_bytes": torch.cuda.max_memory_allocated(a.device) if on_card else None,
        "hardware": torch.cuda.get_device_name(a.device) if on_card else a.device,
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
