"""Run the manual's pages. As a script, for `./run guides`, rewrite the guides' output and pictures.

A `python` block may be followed by a `text` block, which holds what it prints, and then by a
picture, which is the figure that it draws. Output that is random has a comment before it, such as
`<!-- within 0.2 -->`, with the distance by which its numbers may differ from run to run.
"""

import ast
import contextlib
import io
import re
import runpy
import sys
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

ROOT = Path(__file__).parents[1]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
BLOCK = re.compile(
    r"```python\n(?P<code>.*?)```\n"
    r"(\n(<!-- within (?P<noise>[\d.]+) -->\n)?```text\n(?P<output>.*?)```\n)?"
    r"(\n!\[[^]]*\]\((?P<picture>[^)]+)\))?",
    re.DOTALL,
)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")
RELATIVE = 0.002  # Another CPU rounds differently, so its searches stop at slightly other points.
DOTS_PER_INCH, COLOURS = 100, 128


@dataclass(frozen=True)
class Block:
    """A block's place on its page, with what it printed and drew."""

    written: re.Match
    printed: str
    figure: plt.Figure | None


class Page(ast.NodeTransformer):
    """A page that has been run, with its blocks, names and the value of each bare expression."""

    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self.values = {}
        self.names = {"__name__": "page", "_keep": self.values.__setitem__}
        with pd.option_context("display.width", 100, "display.max_columns", 20):
            self.blocks = [self._run(written) for written in BLOCK.finditer(self.text)]

    def _run(self, written):
        printed = io.StringIO()
        self.names["print"] = partial(print, file=printed)
        tree = ast.fix_missing_locations(self.visit(ast.parse(written["code"])))
        exec(compile(tree, self.path.name, "exec"), self.names)
        figure = plt.gcf() if plt.get_fignums() else None
        plt.close("all")
        return Block(written, re.sub(r" +\n", "\n", printed.getvalue()), figure)

    def visit_Expr(self, node):
        arguments = [ast.Constant(ast.unparse(node)), node.value]
        return ast.Expr(ast.Call(ast.Name("_keep", ast.Load()), arguments, []))

    def __getitem__(self, name):
        return self.names[name]

    def shown(self, text):
        """Return the value of the one expression that holds this text."""
        [value] = [value for source, value in self.values.items() if text in source]
        return value


def agree(written, printed, noise=0.0):
    """Test for the same words and whole numbers, and decimals that differ by little."""
    ours, theirs = NUMBER.split(written), NUMBER.split(printed)
    if [words.split() for words in ours[::2]] != [words.split() for words in theirs[::2]]:
        return False
    for one, other in zip(map(Decimal, ours[1::2]), map(Decimal, theirs[1::2]), strict=True):
        place = min(one.as_tuple().exponent, other.as_tuple().exponent)
        allowed = max(1.001 * 10.0**place, RELATIVE * abs(float(one)), noise) if place else 0
        if abs(one - other) > allowed:
            return False
    return True


def _shrink(picture):
    """Keep a palette of a few colours, which takes a quarter of the space."""
    image = Image.open(picture).convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)
    # The palette holds averages, which would leave the background a shade off white.
    image.putpalette([255 if level > 250 else level for level in image.getpalette()])
    image.save(picture, optimize=True)


def redraw(path):
    """Run a guide, and put what it prints and draws in place of what it had."""
    page = Page(path)
    text = page.text
    for block in reversed(page.blocks):
        if block.written["output"] is not None:
            start, stop = block.written.span("output")
            text = text[:start] + block.printed + text[stop:]
        if block.written["picture"]:
            picture = path.parent / block.written["picture"]
            block.figure.savefig(picture, dpi=DOTS_PER_INCH, bbox_inches="tight")
            _shrink(picture)
    path.write_text(text)


def redraw_readme():
    """Put the picture of `./run example` in the README."""
    with contextlib.chdir(ROOT / "docs"), contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(str(ROOT / "examples/mcycle.py"))
    plt.close("all")
    _shrink(ROOT / "docs/mcycle.png")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    redraw_readme()
    for guide in [Path(name) for name in sys.argv[1:]] or GUIDES:
        print(guide.name)
        redraw(guide)
