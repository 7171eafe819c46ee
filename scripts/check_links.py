"""Checks that every link to a page of the manual leads to a file, and to a heading if it names one.

    python scripts/check_links.py

It reads the relative links of the Markdown files, the `Page` fields of the table of settings, and
every path under docs/ that another file names, in a comment or a message.
"""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ["*.md", "*.go", "*.py", "*.sh", "*.js", "*.tmpl", "*.toml", "*.service", "Makefile", ":!*/testdata/*"]

FENCED = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"`[^`\n]*`")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
LINK = re.compile(r"\]\((?![a-z]+:)([^)\s]+)\)")
PAGE_FIELD = re.compile(r'\bPage: +"([^"]+)"')
NAMED_PAGE = re.compile(r"(?<![\w/])(docs/[\w/-]+\.\w+(?:#[\w-]+)?)")


def without(pattern: re.Pattern[str], text: str) -> str:
    """Removes what the pattern matches but for its line breaks, so that lines keep their numbers."""
    return pattern.sub(lambda found: "\n" * found[0].count("\n"), text)


def anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub gives to a page's headings."""
    headings = HEADING.findall(without(FENCED, page.read_text()))
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{repeat}" if repeat else name for name, count in names.items() for repeat in range(count)}


def links(file: Path) -> Iterator[tuple[int, str, Path]]:
    """Yields the line and the target of each link in a file, and the folder that the target starts from."""
    text = file.read_text()
    searches = [(NAMED_PAGE, text, ROOT)]
    if file.suffix == ".md":
        searches.append((LINK, without(CODE, without(FENCED, text)), file.parent))
    if file.suffix == ".go":
        searches.append((PAGE_FIELD, text, ROOT / "docs"))
    for pattern, searched, folder in searches:
        for found in pattern.finditer(searched):
            yield searched.count("\n", 0, found.start()) + 1, found[1], folder


def faults(file: Path) -> Iterator[str]:
    for line, target, folder in links(file):
        path, _, anchor = target.partition("#")
        page = folder / path if path else file
        if not page.exists():
            yield f"{file.relative_to(ROOT)}:{line}: {target}: no such file"
        elif anchor and anchor not in anchors(page):
            yield f"{file.relative_to(ROOT)}:{line}: {target}: no such heading"


def main() -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *SOURCES]
    files = [ROOT / name for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")]
    found = [fault for file in files if file.is_file() for fault in faults(file)]
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
