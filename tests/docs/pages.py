"""Reads the code blocks of the Markdown pages.

docs/contributing/testing.md describes the comments that say how a block is tested.
"""

import dataclasses
import pathlib
import re

ROOT = pathlib.Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("client/*/README.md")])

BLOCK = re.compile(
    r"^<!-- set-up: (?P<hidden_language>\w+)\n(?P<hidden_code>.*?)^-->$"
    r"|^(?: *<!-- (?P<marker>quotes|run by|not run|prints)(?:: (?P<argument>[^\n]+))? -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


@dataclasses.dataclass(frozen=True)
class Block:
    place: str
    language: str
    code: str
    marker: str | None
    argument: str | None


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    text = page.read_text("utf-8")
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        code = match["hidden_code"] or re.sub(f"(?m)^{match['indent']}", "", match["code"])
        language = match["hidden_language"] or match["language"]
        yield Block(f"{name_of(page)}:{line}", language, code, match["marker"], match["argument"])


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))
