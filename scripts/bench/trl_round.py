"""Times GRPO rounds of TRL on the CPU, and prints the fastest after a warm-up as JSON."""

import argparse
import json
import random
import tempfile
import time
from typing import Any, NamedTuple

import torch
import transformers
from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from trl import GRPOConfig, GRPOTrainer

COMPLETIONS = 8
END = 256


def random_model(shape: str, dtype: torch.dtype) -> Any:
    family, vocabulary, width, hidden, layers, heads, kv_heads = {
        "smollm2-135m": ("llama", 49152, 576, 1536, 30, 9, 3),
        "qwen2.5-0.5b": ("qwen2", 151936, 896, 4864, 24, 14, 2),
        "gemma-3-270m": ("gemma3_text", 262144, 640, 2048, 18, 4, 1),
        "qwen3.5-0.8b": ("qwen3_5_text", 248320, 1024, 3584, 24, 8, 2),
    }[shape]
    particular = {"gemma-3-270m": {"sliding_window": 512}, "qwen3.5-0.8b": {"linear_num_value_heads": 16}}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=hidden,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        tie_word_embeddings=True,
        bos_token_id=END,
        eos_token_id=END,
        **particular.get(shape, {}),
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


def byte_tokenizer() -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE(dict(zip(alphabet, range(END), strict=True)), []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", pad_token="<end>")


class Round(NamedTuple):
    prompt_tokens: int
    lengths: list[int]  # of each completion, with its end token
    rewards: list[float]


class EndAt(transformers.LogitsProcessor):
    """Makes each completion end at its length, and no sooner."""

    def __init__(self, plan: Round, prompts: Any) -> None:
        self.last = torch.tensor(plan.lengths, device=prompts.device) + prompts.shape[1] - 1  # which may be padded

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        scores[:, END] = torch.where(self.last == input_ids.shape[1], 1e4, -torch.inf)
        return scores


class Stopwatch(transformers.TrainerCallback):
    """Gives each round its lengths and rewards. Times it, and the part of it inside the model's generate."""

    def __init__(self, model: Any, plans: list[Round], generates: bool) -> None:
        self.rounds: list[dict[str, float]] = []
        self.began = self.generating = 0.0
        self.plans = plans
        self.untimed, model.generate = model.generate, self.generate if generates else self.pretend

    @property
    def plan(self) -> Round:
        return self.plans[len(self.rounds)]

    def timed(self, generate: Any, /, *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        outputs = generate(*args, **kwargs)
        self.generating += time.perf_counter() - began
        return outputs

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        ending = transformers.LogitsProcessorList([EndAt(self.plan, kwargs["input_ids"])])
        return self.timed(self.untimed, *args, logits_processor=ending, **kwargs)

    def pretend(self, input_ids: Any, **_: Any) -> Any:
        lengths = torch.tensor(self.plan.lengths)
        tokens = torch.randint(END, (len(lengths), max(self.plan.lengths)))
        tokens[torch.arange(len(lengths)), lengths - 1] = END
        return torch.cat([input_ids, tokens], dim=1)

    def reward(self, completion_ids: list[list[int]], **_: Any) -> list[float]:
        if (lengths := [len(ids) for ids in completion_ids]) != self.plan.lengths:
            raise RuntimeError(f"completions have {lengths} tokens, not {self.plan.lengths}")
        return self.plan.rewards

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.began, self.generating = time.perf_counter(), 0.0

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.rounds.append({"round_seconds": time.perf_counter() - self.began, "generate_seconds": self.generating})


def plan_rounds(args: argparse.Namespace) -> list[Round]:
    """Returns the warm-up, then the rounds to time."""
    lengths, informative = [args.completion_tokens] * args.prompts * COMPLETIONS, [True] * args.prompts
    if args.ragged:
        ragged = json.loads(args.ragged)["ragged"]
        lengths, informative = [n for group in ragged["lengths"] for n in group], ragged["informative"]
    if args.update_only:  # TRL sorts by length, so a micro-batch holds neighbours like these
        lengths = sorted(lengths)[(len(lengths) - args.update_only) // 2 :][: args.update_only]
    timed = Round(
        args.prompt_tokens, lengths, [float(i % 2 and informative[i // COMPLETIONS]) for i in range(len(lengths))]
    )
    warm_up = timed._replace(prompt_tokens=4, lengths=[4] * len(lengths)) if args.ragged else timed
    return [warm_up] + [timed] * args.rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", required=True)
    parser.add_argument("--precision", choices=["bf16", "f32"], required=True, help="of weights and optimizer too")
    for option in ("prompts", "prompt-tokens", "completion-tokens", "rounds", "micro-batch", "threads"):
        parser.add_argument(f"--{option}", type=int, required=True)
    parser.add_argument("--ragged", help="what `starling bench --json --lengths ragged` printed; the warm-up is small")
    parser.add_argument("--update-only", type=int, metavar="N", help="time only an update, on N middling completions")
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    transformers.set_seed(0)
    model = random_model(args.shape, torch.bfloat16 if args.precision == "bf16" else torch.float32)
    plans = plan_rounds(args)
    sequences = len(plans[0].lengths)
    prompts = [
        "".join(random.choices("abcdefghijklmnop", k=plan.prompt_tokens))
        for plan in plans
        for _ in range(sequences // COMPLETIONS)
    ]
    stopwatch = Stopwatch(model, plans, generates=not args.update_only)
    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            output_dir=folder,
            use_cpu=True,
            bf16=False,  # no autocast: it is slower than weights that are bf16 themselves
            activation_checkpointing=False,
            beta=0.0,
            num_generations=COMPLETIONS,
            per_device_train_batch_size=args.micro_batch,
            gradient_accumulation_steps=sequences // args.micro_batch,
            max_completion_length=args.completion_tokens,
            shuffle_dataset=False,
            max_steps=len(plans),
            save_strategy="no",
            logging_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        GRPOTrainer(
            model=model,
            args=config,
            processing_class=byte_tokenizer(),
            reward_funcs=stopwatch.reward,
            train_dataset=Dataset.from_dict({"prompt": prompts}),
            callbacks=[stopwatch],
        ).train()
    print(json.dumps(min(stopwatch.rounds[1:], key=lambda timing: timing["round_seconds"])))


if __name__ == "__main__":
    main()
