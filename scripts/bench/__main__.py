"""Times each of Starling's features beside a peer or a limit, and then its rounds beside TRL's. It needs Linux."""

import argparse
import os
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from . import beside_trl, costs, features, runs


def parse() -> argparse.Namespace:
    names = ["features", *features.PARTS, *beside_trl.PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    everything = features.PARTS + beside_trl.PARTS
    parser.add_argument("--only", nargs="+", choices=names, default=everything, help="'features' is the whole table")
    table = parser.add_argument_group("the table of features")
    table.add_argument("--starling", default=runs.STARLING, metavar="PROGRAM")
    table.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    table.add_argument("--checkpoint-model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    table.add_argument("--threads", type=int, default=runs.THREADS, help="for Starling and for each peer")
    table.add_argument("--llama-cpp", type=Path, metavar="FOLDER", help="where llama.cpp's programs are")
    table.add_argument("--release", metavar="PROGRAM", help="an earlier starling, for the part 'rounds'")
    table.add_argument("--prompts", type=int, default=8, help="in the part 'rounds'")
    rounds = parser.add_argument_group("the rounds beside TRL")
    rounds.add_argument("--rounds", type=int, default=2, help="timed rounds after the warm-up; the fastest counts")
    rounds.add_argument("--micro-batch", type=int, nargs="+", help="TRL's to try: 16, or 1 2 4 8 if ragged")
    rounds.add_argument("--precision", nargs="+", choices=["bf16", "f32"], help="TRL's to try: Starling's, and f32")
    return parser.parse_args()


def time_features(parts: list[str], a: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        # Rewards that are approved here must not be added to the user's own list.
        os.environ.update(XDG_CONFIG_HOME=name, OMP_NUM_THREADS=str(a.threads), **runs.KEEP_FREED_MEMORY)
        table = features.Features(
            a.starling, a.model, a.checkpoint_model, a.threads, a.prompts, a.llama_cpp, a.release, Path(name)
        )
        print(f"{a.model}, threads: {a.threads}, load average: {os.getloadavg()[0]:.1f}")
        costs.heading()
        for part in parts:
            getattr(table, part)()
        del os.environ["OMP_NUM_THREADS"]


def main() -> None:
    args = parse()
    print(*(f"{name} {version(name)}" for name in ("trl", "transformers", "torch")), sep=", ")
    if parts := [part for part in features.PARTS if {part, "features"} & set(args.only)]:
        time_features(parts, args)
    bench = beside_trl.Bench(args.rounds, args.micro_batch, args.precision)
    for name in args.only:
        if name in beside_trl.PARTS:
            section: Callable[[], None] = getattr(bench, name)
            print(f"{section.__doc__}, threads: {runs.THREADS}", flush=True)
            section()


if __name__ == "__main__":
    main()
