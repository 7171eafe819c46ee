"""Times each feature through the command that users call, on a small and a large input, beside a peer or a limit."""

import functools
import json
import math
import os
import random
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import peers, serving
from .costs import Cost, Run, row, run, tenfold
from .runs import ROOT
from .serving import Load

# A reward that differs within every group, so that every round takes an optimizer step.
ALTERNATING_REWARD = "--reward-command=while read -r _; do echo $((last = 1 - last)); done"


@dataclass(frozen=True)
class Features:
    """Each method that `PARTS` names prints some rows of the table."""

    starling: str
    model: str
    checkpoint_model: str
    threads: int
    prompts: int
    llama_cpp: Path | None  # the folder of its programs
    release: str | None  # an earlier starling
    scratch: Path

    def command(self, name: str, *flags: object, binary: str | None = None) -> list[str]:
        common = ["--json", "--log-format=json", "--log-level=debug", "--device=cpu", f"--threads={self.threads}"]
        return [binary or self.starling, name, *common, *map(str, flags)]

    def ours(self, name: str, *flags: object, binary: str | None = None) -> Run:
        return run(self.command(name, *flags, binary=binary), self.scratch)

    def node(self, *flags: object, binary: str | None = None) -> Run:
        """Runs a lone node in a new home, which lasts until the next."""
        shutil.rmtree(self.home, ignore_errors=True)
        return self.ours("node", f"--home={self.home}", "--seed=1", *flags, binary=binary)

    @property
    def home(self) -> Path:
        return self.scratch / "home"

    @functools.cached_property
    def gguf(self) -> Path:
        path = self.scratch / "model.gguf"
        self.ours("export", f"--model={self.model}", "--format=gguf", "--dtype=bf16", "--questions=0", f"--out={path}")
        return path

    def sums(self, count: int, padding: int = 0) -> Path:
        """Writes a file of distinct word problems. With padding, each has so many more words of story."""
        dice, path = random.Random(count), self.scratch / f"sums-{count}.jsonl"
        words = "the farmer walked to market and sold some apples before noon while it rained".split()
        stories = [" ".join(dice.choices(words, k=padding)) for _ in range(997)]
        with path.open("w") as file:
            for n in range(count):
                more = 3 + n % 89
                question = f"{stories[n % 997]} Ann has {n} pears and gets {more} more. How many has she?".strip()
                file.write(f'{{"question": "{question}", "answer": "{n + more}"}}\n')
            file.flush()
            os.fsync(file.fileno())  # or the system would write it out while its reader is timed
        return path

    def start(self) -> None:
        row("Start to the first token, starter", self.ours("ask", "--model=starter", "--max-tokens=1", "Hi").cost)
        cost = self.ours("ask", f"--model={self.model}", "--max-tokens=1", "Hi").cost
        if not self.llama_cpp:
            return row("Start to the first token", cost)
        flags = f"--offline -ngl 0 -t {self.threads} -c 512 -n 1 --no-warmup -st -p Hi".split()
        theirs = run([str(self.llama_cpp / "llama-completion"), "-m", str(self.gguf), *flags], self.scratch).cost
        row("Start to the first token", cost, "llama-completion", theirs)

    def data(self) -> None:
        def first_round(file: Path) -> Run:
            least = ["--lora-rank=1", "--local=1", "--external=0", "--completions=2", "--max-tokens=1"]
            least += ["--rounds=1", "--eval-questions=1"]
            return self.node("--model=random:smollm2-135m", f"--data={file}", *least)

        small, reading = first_round(self.sums(1000, padding=76)), []
        row("A node's first round on 1,000 rows", small.cost)
        for count in (100_000, 1_000_000):
            file = self.sums(count, padding=76)
            node = first_round(file)
            row(f"The same on {count:,} rows, {file.stat().st_size / 1e6:.0f} MB", node.cost)
            reading.append(node.until("model loaded") - small.until("model loaded"))
            theirs = peers.cost(peers.read_rows, file, self.scratch / "arrow")
            row("  of which reading the further rows", reading[-1], "datasets.load_dataset", theirs)
            file.unlink()
            shutil.rmtree(self.scratch / "arrow")
        tenfold("Ten times the rows", *reading)

    def answers(self) -> None:
        """The exam, `eval` and `teach` all write one answer to each of some questions."""
        data, tokens = f"--data={self.sums(2000)}", 24
        shown = run([self.starling, "data", "check", "--json", data], self.scratch).output.splitlines()
        flags = [f"--model={self.model}", data, f"--max-tokens={tokens}"]
        for count in (4, 40):
            messages = [json.loads(line)["messages"] for line in shown[-count:]]
            theirs = "transformers, generate", peers.cost(peers.answer, self.model, messages, tokens)
            node = self.node(*flags, f"--eval-questions={count}", "--lora-rank=1", "--rounds=0", "--supervised-steps=1")
            row(f"The exam, {count} questions", node.until("held-out accuracy") - node.until("model loaded"), *theirs)
            whole = self.ours("eval", *flags, "--greedy", "--samples=1", f"--questions={count}").cost
            row(f"eval, {count} questions, with its start", whole, *theirs)
            shutil.rmtree(self.home)
            whole = self.ours("teach", *flags, f"--home={self.home}", "--completions=1", f"--max-requests={count}").cost
            row(f"teach, {count} questions, with its start", whole, *theirs)

    def checkpoint(self) -> None:
        file = self.scratch / "colours.jsonl"
        questions = [f"Reply with one word only. Name a colour for house {n}." for n in range(400)]
        file.write_text("".join(json.dumps({"prompt": question}) + "\n" for question in questions))
        flags = [f"--data={file}", ALTERNATING_REWARD, "--max-tokens=24", "--eval-questions=1"]
        flags.append("--checkpoint-every=1ms")  # so that one begins before every round, unless the last is unfinished
        for model in ("starter", self.checkpoint_model):
            name, node = model.rpartition("/")[2], self.node(f"--model={model}", *flags, "--rounds=3")
            newest = max((self.home / "checkpoints").glob("round-*.ckpt"))
            size = newest.stat().st_size
            waits = [line["seconds"] for line, _ in node.each("made way for an unfinished save")]
            paused = max(line["seconds"] for line, _ in node.each("began a checkpoint")) + max(waits, default=0)
            pause = Cost(math.nan, paused, node.cost.memory)  # a wait has no CPU time of its own
            written = peers.cost_here(peers.write, size, self.scratch / "written")
            row(f"Checkpoint's pause, {name}", pause, f"writing its {size / 1e6:,.0f} MB", written)
            resumed = self.ours("node", f"--home={self.home}", "--rounds=3").cost
            row(f"Resume, {name}", resumed, "limit: the file's SHA-256", peers.cost_here(peers.checksum, newest))
        shutil.rmtree(self.home)

    def export(self) -> None:
        out = self.scratch / "exported"

        def exported(model: str, *flags: str) -> Cost:
            out.mkdir()
            cost = self.ours("export", f"--model={model}", "--questions=0", f"--out={out}/model", *flags).cost
            shutil.rmtree(out)
            return cost

        row("Export as hf, starter", exported("starter"))
        ours = exported(self.model, "--dtype=f32")
        row("Export as hf, float32", ours, "transformers, save_pretrained", peers.cost(peers.export, self.model, out))
        shutil.rmtree(out)
        row("Export as GGUF, bf16", exported(self.model, "--format=gguf", "--dtype=bf16"))
        ours = exported(self.model, "--format=gguf", "--dtype=q8_0")
        if not self.llama_cpp:
            return row("Export as GGUF, q8_0", ours)
        quantize = [self.llama_cpp / "llama-quantize", self.gguf, out, "q8_0", self.threads]
        row("Export as GGUF, q8_0", ours, "llama-quantize, from GGUF", run(list(map(str, quantize)), self.scratch).cost)
        out.unlink()

    def supervised(self) -> None:
        file, steps = self.scratch / "worked.jsonl", 2
        for sentences, rank in ((1, 0), (6, 0), (1, 16)):
            with file.open("w") as out:
                for n in range(100, 200):
                    reply = " ".join(f"Then {n + i} and 1 make {n + i + 1}." for i in range(sentences))
                    turns = {"user": f"Add {sentences} to {n}.", "assistant": reply}
                    print(json.dumps({"messages": [{"role": r, "content": c} for r, c in turns.items()]}), file=out)
            flags = [f"--model={self.model}", f"--data={file}", "--eval-questions=1", "--max-tokens=96", "--rounds=0"]
            node = self.node(*flags, f"--supervised-steps={1 + steps}", *([f"--lora-rank={rank}"] if rank else []))
            (_, first), *_, (_, last) = node.each("supervised step")
            theirs = peers.cost(peers.supervised_steps, self.model, file, steps, rank, self.scratch / "trl")
            what = f"{steps} supervised steps, {sentences}-sentence replies{', LoRA' if rank else ''}"
            row(what, last - first, "TRL, SFTTrainer", theirs)

    def episodes(self) -> None:
        flags = [f"--model={self.model}", "--tasks=calculator:1", "--samples=1", "--max-tokens=24"]
        few, many = (self.ours("eval", *flags, f"--questions={count}").cost for count in (3, 30))
        row("3 episodes with a calculator", few)
        tenfold("30 episodes", few, many)

    def bits(self) -> None:
        for what, sizes in (
            ("A round of 2 sequences", ["--prompts=1", "--completions=2", "--prompt-tokens=8"]),
            ("A round of 16 sequences", ["--prompts=2"]),
        ):
            flags = ["--rounds=1", "--lora-rank=16", "--sampling-bits=16", *sizes]
            wide = self.ours("bench", *flags, "--base-bits=16").cost
            row(f"{what}, LoRA on 16 bits", wide)
            for bits in (8, 4):
                cost = self.ours("bench", *flags, f"--base-bits={bits}").cost
                row(f"{what}, LoRA on {bits} bits", cost, "limit: the same on 16 bits", wide)

    def serve(self) -> None:
        loads = {
            "serve, 1 client": Load(1, 32),
            "serve, 32 clients": Load(32, 32),
            "serve, 32 clients, a 700-token instruction": Load(32, 32, 700),
        }

        def costs(command: list[str]) -> list[Cost]:
            with serving.started(command) as server:
                found = []
                for load in loads.values():
                    server.answer(Load(load.clients, 2, load.instruction), turn=0)  # which fills the caches
                    found.append(server.answer(load, turn=1))
                return found

        ours = costs(self.command("serve", f"--model={self.model}", "--precision=bf16", "--api=127.0.0.1:PORT"))
        if not self.llama_cpp:
            for what, cost in zip(loads, ours, strict=True):
                row(what, cost)
            return
        flags = f"--host 127.0.0.1 --port PORT --offline -ngl 0 -t {self.threads} -np 32 -c {32 * 1024} --cache-prompt"
        theirs = costs([str(self.llama_cpp / "llama-server"), "-m", str(self.gguf), *flags.split()])
        for what, cost, other in zip(loads, ours, theirs, strict=True):
            row(what, cost, "llama-server, its cache on", other)

    def clients(self) -> None:
        with serving.started(self.command("serve", f"--model={self.model}", "--api=127.0.0.1:PORT")) as server:
            server.answer(Load(1, 2), turn=0)
            few, many = (server.answer(Load(count, 8), turn=count) for count in (16, 160))
        row("serve, 16 clients", few)
        tenfold("Ten times the clients", few, many)

    def swarm(self) -> None:
        flags = ["--rounds=10", "--eval-questions=6"]
        few, many = (self.ours("testnet", f"--nodes={count}", *flags).cost for count in (2, 20))
        row("A testnet of 2 starters, 10 rounds", few)
        tenfold("Ten times the peers", few, many)

    def library(self) -> None:
        """A Go program of ours fills a library, opens it, and has a newcomer read all of it over loopback."""

        def costs(count: int) -> list[Cost]:
            folder = self.scratch / "library"
            flags = [f"-folder={folder}", f"-solutions={count}"]
            output = run(["go", "run", "-C", str(ROOT), "./node/internal/lab/million", *flags], self.scratch).output
            shutil.rmtree(folder)
            found = re.findall(r"([\d.]+) s, ([\d.]+) s of CPU time, ([-+]\d+) MB", output)
            return [Cost(float(cpu), float(wall), 1e6 * max(int(memory), 0)) for wall, cpu, memory in found]

        *_, few = costs(100_000)
        opening, *_, many = costs(1_000_000)
        row("Opening a library of a million solutions", opening)
        row("Catching up on 100,000 solutions", few)
        tenfold("Ten times the library", few, many)

    def rounds(self) -> None:
        for what, lengths in (("standard", "fixed"), ("ragged", "ragged")):
            flags = ["--rounds=1", f"--prompts={self.prompts}", f"--lengths={lengths}"]
            earlier = self.ours("bench", *flags, binary=self.release).cost if self.release else None
            cost = self.ours("bench", *flags).cost
            row(f"Two {what} rounds of {self.prompts} prompts", cost, "the earlier release" if earlier else "", earlier)


PARTS = "start data answers checkpoint export supervised episodes bits serve clients swarm library rounds".split()
