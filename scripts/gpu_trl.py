"""Time the ragged round of `starling bench` in TRL's GRPOTrainer on a card, in bf16, with one of its ways to generate.

Prints one line of JSON, with the fastest round after a warm-up.
"""

import argparse
import copy
import functools
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from bench.trl_round import COMPLETIONS, END, Round, Stopwatch, byte_tokenizer, random_model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="what `starling bench --json --lengths ragged` printed")
    parser.add_argument("--shape", default="qwen2.5-0.5b")
    parser.add_argument("--prompt-tokens", type=int, default=96)
    parser.add_argument("--micro-batch", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--generation",
        choices=["default", "no-cudnn", "continuous", "vllm"],
        default="default",
        help="`generate` with or without cuDNN's attention, transformers' continuous batching, or vLLM on this card",
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="use a toy model, to try the script without a card")
    return parser.parse_args()


def build_model(a: argparse.Namespace) -> Any:
    with torch.device(a.device):
        if not a.tiny:
            return random_model(a.shape, torch.bfloat16)
        sizes = {"vocab_size": END + 1, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
        return transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**sizes, eos_token_id=END))


class CardStopwatch(Stopwatch):
    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        super().on_step_end(*args, **kwargs)

    def watch_continuous_batching(self, model: Any) -> None:
        """TRL gives all requests the same limit. Here each gets its own length, and no end token."""
        manager = transformers.ContinuousBatchingManager
        unlimited = manager.add_request

        def add_request(*args: Any, request_id: str, **kwargs: Any) -> Any:
            length = self.plan.lengths[int(request_id.removeprefix("req_")) % len(self.plan.lengths)]
            return unlimited(*args, request_id=request_id, **kwargs | {"max_new_tokens": length, "eos_token_id": -1})

        model.generate_batch, manager.add_request = functools.partial(self.timed, model.generate_batch), add_request

    def watch_vllm(self, llm: Any) -> None:
        """TRL gives all requests the same sampling parameters. Here each gets its own length."""
        untimed = llm.generate

        def generate(prompts: Any, sampling_params: Any, **kwargs: Any) -> Any:
            each = [copy.copy(sampling_params) for _ in prompts]
            for parameters, length in zip(each, self.plan.lengths, strict=True):
                parameters.max_tokens = length
            return self.timed(untimed, prompts, sampling_params=each, **kwargs)

        llm.generate = generate


def main() -> None:
    a = parse_arguments()
    ours = json.loads(a.ours.read_text())["ragged"]
    lengths = [length for group in ours["lengths"] for length in group]
    rewards = [float(i % 2 and ours["informative"][i // COMPLETIONS]) for i in range(len(lengths))]
    plans = [Round(a.prompt_tokens, [min(length, 8) for length in lengths], rewards)]
    plans += [Round(a.prompt_tokens, lengths, rewards)] * a.rounds
    questions = len(plans) * len(ours["lengths"])
    prompts = ["".join(random.choices("abcdefghijklmnop", k=a.prompt_tokens)) for _ in range(questions)]

    transformers.set_seed(0)
    model, tokenizer = build_model(a), byte_tokenizer()
    stopwatch = CardStopwatch(model, plans, generates=True)
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {}
        if a.generation == "no-cudnn":  # which plans anew for each shape, so that TRL pads for it
            torch.backends.cuda.enable_cudnn_sdp(False)
            options = {"pad_to_multiple_of": None}
        if a.generation == "continuous":
            stopwatch.watch_continuous_batching(model)
            options = {
                "use_transformers_continuous_batching": True,
                "transformers_continuous_batching_config": {"use_cuda_graph": True},
            }
        if a.generation == "vllm":  # which loads a copy of its own, by name
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            model.name_or_path = folder
            options = {
                "use_vllm": True,
                "vllm_mode": "colocate",
                "vllm_max_model_length": a.prompt_tokens + max(lengths) + 1,
                # Without an empty list of stop tokens, completions end early.
                "generation_kwargs": {"ignore_eos": True, "detokenize": False, "stop_token_ids": []},
            }
        config = GRPOConfig(
            output_dir=folder,
            use_cpu=a.device == "cpu",
            bf16=False,  # the weights are bf16 themselves, which is faster than autocast
            activation_checkpointing=False,
            beta=0.0,
            num_generations=COMPLETIONS,
            per_device_train_batch_size=a.micro_batch,
            gradient_accumulation_steps=len(lengths) // a.micro_batch,
            max_completion_length=max(lengths),
            shuffle_dataset=False,
            max_steps=len(plans),
            save_strategy="no",
            logging_strategy="no",
            report_to=[],
            disable_tqdm=True,
            **options,
        )
        trainer = GRPOTrainer(
            model=model,
            args=config,
            processing_class=tokenizer,
            reward_funcs=stopwatch.reward,
            train_dataset=Dataset.from_dict({"prompt": prompts}),
            callbacks=[stopwatch],
        )
        if a.generation == "vllm":
            stopwatch.watch_vllm(trainer.vllm_generation.llm)
        trainer.train()
    fastest = min(stopwatch.rounds[1:], key=lambda timing: timing["round_seconds"])
    print(json.dumps(fastest | {"hardware": torch.cuda.get_device_name() if a.device == "cuda" else a.device}))


if __name__ == "__main__":
    main()
