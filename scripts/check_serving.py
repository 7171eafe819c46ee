"""Check that a bare question gets the same greedy answer wherever a model is run, and that OpenAI's clients work.

Everything runs on the CPU, in float32 and on loopback. llama.cpp, Ollama and the Go client are left out unless named.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openai
import peft
import torch
import transformers as tf

from check_export import Node, as_chat, call, llama_server, report

Answer = Callable[[str], str]


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def starling_server(node: Node) -> Iterator[str]:
    with running([node.binary, "serve", "--json", *node.flags], stdout=subprocess.PIPE) as server:
        assert server.stdout
        yield json.loads(server.stdout.readline())["api"]


@contextmanager
def ollama_server(binary: str, folder: Path) -> Iterator[str]:
    """Creates the model "trained" from a GGUF export, in a store of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    env = {**os.environ, "HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    with running([binary, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        for _ in range(600):
            try:
                call(f"http://{host}/api/version")
                break
            except OSError:
                time.sleep(0.2)
        with (folder / "Modelfile").open("a") as modelfile:
            modelfile.write("PARAMETER num_thread 1\n")
        create = [binary, "create", "trained", "-f", str(folder / "Modelfile")]
        subprocess.run(create, env=env, capture_output=True, text=True, check=True)
        yield f"http://{host}"


def over_http(url: str, max_tokens: int) -> Answer:
    def answer(question: str) -> str:
        body = {"model": "trained", "messages": as_chat(question), "temperature": 0, "max_tokens": max_tokens}
        return call(url + "/v1/chat/completions", body)["choices"][0]["message"]["content"]

    return answer


def in_ollama(url: str, max_tokens: int) -> Answer:
    def answer(question: str) -> str:
        options = {"temperature": 0, "num_predict": max_tokens, "num_thread": 1}
        body = {"model": "trained", "messages": as_chat(question), "stream": False, "options": options}
        return call(url + "/api/chat", body)["message"]["content"]

    return answer


def in_torch(model: Any, folder: Path, max_tokens: int) -> Answer:
    tokenizer: Any = tf.AutoTokenizer.from_pretrained(folder)
    config = tf.GenerationConfig.from_pretrained(folder)

    def answer(question: str) -> str:
        inputs = tokenizer.apply_chat_template(as_chat(question), add_generation_prompt=True, return_tensors="pt")
        tokens = model.generate(**inputs, eos_token_id=config.eos_token_id, do_sample=False, max_new_tokens=max_tokens)
        return tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    return answer


def check_eval(node: Node, asked: dict[str, str], flags: list[str], path: Path) -> bool:
    """`eval` prints no answers, so it is given those of `ask` as the right ones."""
    path.write_text("".join(json.dumps({"question": q, "answer": final(a)}) + "\n" for q, a in asked.items()))
    result = json.loads(node.run("eval", "--json", "--eval-data", str(path), *flags))
    right = round(result["accuracy"] * result["questions"])
    return report(right == len(asked), f"eval: {right} of {len(asked)} answers are those of ask")


def final(answer: str) -> str:
    return answer.rpartition("<answer>")[2].partition("</answer>")[0].strip()


def check_python_client(url: str, question: str) -> bool:
    client = openai.OpenAI(base_url=url + "/v1", api_key="unused")
    model = client.models.retrieve(client.models.list().data[0].id).id
    request: Any = {"model": model, "messages": as_chat(question), "max_tokens": 8, "seed": 1, "n": 2, "logprobs": True}
    whole = client.chat.completions.create(**request, top_logprobs=2)
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        stream.until_done()
        streamed = stream.current_completion_snapshot
    passed = [c.message.content for c in streamed.choices] == [c.message.content for c in whole.choices]
    passed &= streamed.usage == whole.usage and len(whole.choices[1].logprobs.content[0].top_logprobs) == 2

    request = {"model": model, "prompt": question, "max_tokens": 8, "seed": 1, "top_p": 0.9, "stop": ["zz"]}
    text = client.completions.create(**request).choices[0].text
    passed &= text == "".join(chunk.choices[0].text for chunk in client.completions.create(**request, stream=True))
    try:
        client.completions.create(**request, temperature=-1)
        passed = False
    except openai.BadRequestError as error:
        passed &= error.param == "temperature"
    return report(passed, f"openai {openai.__version__} for Python: models, chat, completions, streams and errors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="+", help="bare questions, of the kind that the home trained on")
    parser.add_argument("--home", required=True)
    parser.add_argument("--starling", default="bin/starling")
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--llama-server", metavar="PATH")
    parser.add_argument("--ollama", metavar="PATH")
    parser.add_argument("--go-client", action="store_true", help="also run scripts/openai-go")
    args = parser.parse_args()
    tf.logging.disable_progress_bar()
    node, limit = Node(args.starling, args.home), args.max_tokens
    greedy = ["--greedy", f"--max-tokens={limit}"]
    asked = {q: json.loads(node.run("ask", "--json", *greedy, q))["answer"].strip() for q in args.questions}
    print(f"     ask: {list(asked.values())}")

    def agrees(program: str, answer: Answer) -> bool:
        different = {q: theirs for q, ours in asked.items() if (theirs := answer(q).strip()) != ours}
        finding = f"{program}: {len(asked) - len(different)} of {len(asked)} answers are those of ask"
        return report(not different, f"{finding} {different or ''}")

    with tempfile.TemporaryDirectory() as scratch:

        def export(kind: str) -> Path:
            node.run("export", "--format", kind, "--out", str(Path(scratch, kind)))
            return Path(scratch, kind)

        passed = check_eval(node, asked, greedy, Path(scratch, "asked.jsonl"))
        with starling_server(node) as url:
            passed &= agrees("serve", over_http(url, limit))
            passed &= check_python_client(url, args.questions[0])
            if args.go_client:
                go = subprocess.run(
                    ["go", "run", ".", url + "/v1"], cwd=Path(__file__).parent / "openai-go", check=False
                )
                passed &= report(go.returncode == 0, "openai for Go: models, chat, completions, streams and errors")
        folder = export("hf")
        passed &= agrees("transformers", in_torch(tf.AutoModelForCausalLM.from_pretrained(folder), folder, limit))
        try:
            folder = export("peft")
        except subprocess.CalledProcessError as error:
            if "trained in full" not in error.stderr:
                raise
        else:
            adapted = peft.AutoPeftModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
            passed &= agrees("PEFT", in_torch(adapted, folder, limit))
        folder = export("gguf")
        if args.llama_server:
            with llama_server(args.llama_server, folder / "model.gguf") as url:
                passed &= agrees("llama.cpp", over_http(url, limit))
        if args.ollama:
            with ollama_server(args.ollama, folder) as url:
                passed &= agrees("Ollama", in_ollama(url, limit))
    sys.exit(not passed)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(error.stderr)
