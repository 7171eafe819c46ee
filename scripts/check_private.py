"""Check that a classifier's export holds none of its file's rows, and answers in transformers as well as in `eval`."""

import argparse
import csv
import json
import sys
import tempfile
from pathlib import Path

import transformers as tf

from check_export import Node, report
from check_serving import in_torch

MOST_POINTS = 2


def read_rows(path: Path) -> list[list[str]]:
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", required=True)
    parser.add_argument(
        "--data", type=Path, required=True, help="the home's CSV file: a header, then texts and classes"
    )
    parser.add_argument("--eval-data", type=Path, required=True, help="its held-out file, likewise")
    parser.add_argument("--starling", default="bin/starling")
    args = parser.parse_args()
    tf.logging.disable_progress_bar()
    node, held_out = Node(args.starling, args.home), read_rows(args.eval_data)
    ours = 100 * json.loads(node.run("eval", "--json", "--greedy"))["accuracy"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "hf")
        node.run("export", "--out", str(folder))
        written = "".join(path.read_text() for path in folder.iterdir() if path.suffix != ".safetensors")
        texts = [text for text, _ in read_rows(args.data) + held_out]
        found = sum(text in written or json.dumps(text)[1:-1] in written for text in texts)
        answer = in_torch(tf.AutoModelForCausalLM.from_pretrained(folder), folder, 16)
        theirs = 100 * sum(answer(text).strip() == label for text, label in held_out) / len(held_out)
    passed = report(found == 0, f"the export holds {found} of {len(texts)} rows")
    finding = f"of {len(held_out)} bare questions, transformers gets {theirs:.1f}% right, and eval {ours:.1f}%"
    sys.exit(not (report(abs(ours - theirs) <= MOST_POINTS, finding) and passed))


if __name__ == "__main__":
    main()
