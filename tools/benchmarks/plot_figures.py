"""Draws the first table of docs/performance.md as docs/performance.svg.

  python tools/benchmarks/plot_figures.py

The table stays the one place of each figure. Run this after you change it.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

PAGE = Path("docs/performance.md")
PLOT = Path("docs/performance.svg")
TITLE = "Shoal's rate over its peer's, on the same two CPU cores"
RATIO = re.compile(r"([\d.]+)(?: \(([\d.]+) to ([\d.]+)\))?")

# The layout, in pixels.
LABELS_WIDTH, BARS_WIDTH, MARGIN = 400, 380, 50
TOP, ROW, BAR = 70, 30, 11
USUAL_COLOUR, BEST_COLOUR, TEXT_COLOUR = "#1f6fb2", "#e69f00", "#222"


@dataclass(frozen=True)
class Figure:
    work: str
    over_usual: float
    over_best: float | None


def ratio_in(cell: str) -> float | None:
    match = RATIO.fullmatch(cell)
    return float(match[1]) if match else None


def read_figures(page: str) -> list[Figure]:
    """Takes the first column and the last two of the page's first table."""
    table = next(block for block in page.split("\n\n") if block.startswith("|"))
    figures = []
    for line in table.splitlines()[2:]:
        work, *_, usual, best = (cell.strip() for cell in line.split("|")[1:-1])
        over_usual = ratio_in(usual)
        if over_usual is None:
            raise SystemExit(f"{PAGE}: the row {work!r} has {usual!r} in place of a ratio")
        figures.append(Figure(work.replace("`", ""), over_usual, ratio_in(best)))
    return figures


def draw(figures: list[Figure]) -> str:
    width, bottom = LABELS_WIDTH + BARS_WIDTH + MARGIN, TOP + ROW * len(figures)
    scale = BARS_WIDTH / max(figure.over_usual for figure in figures)
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", fill=TEXT_COLOUR)
    svg.set("viewBox", f"0 0 {width} {bottom + ROW}")
    svg.set("style", "font: 13px sans-serif")

    def add(tag: str, text: str | None = None, **attributes: str | float) -> None:
        shown = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{value:.0f}"
            for name, value in attributes.items()
        }
        ElementTree.SubElement(svg, tag, shown).text = text

    def bar(ratio: float, y: float, colour: str) -> None:
        add("rect", x=LABELS_WIDTH, y=y, width=ratio * scale, height=BAR, fill=colour)
        end = LABELS_WIDTH + max(ratio, 1) * scale
        add("text", f"{ratio:.2f}", x=end + 4, y=y + BAR - 1, font_size="11")

    add("title", TITLE)
    add("rect", width="100%", height="100%", fill="white")
    add("text", TITLE, x=10, y=24, font_size="16", font_weight="bold")
    legend = {"Over the peer as usually run": USUAL_COLOUR, "Over it at its best": BEST_COLOUR}
    for number, (name, colour) in enumerate(legend.items()):
        add("rect", x=10 + 240 * number, y=40, width=BAR, height=BAR, fill=colour)
        add("text", name, x=27 + 240 * number, y=50)
    for row, figure in enumerate(figures):
        y = TOP + ROW * row
        add("text", figure.work, x=LABELS_WIDTH - 8, y=y + BAR + 4, text_anchor="end")
        if figure.over_best is None:
            bar(figure.over_usual, y + BAR / 2, USUAL_COLOUR)
        else:
            bar(figure.over_usual, y, USUAL_COLOUR)
            bar(figure.over_best, y + BAR, BEST_COLOUR)
    even = LABELS_WIDTH + scale
    add("line", x1=even, x2=even, y1=TOP - 6, y2=bottom, stroke=TEXT_COLOUR, stroke_dasharray="3")
    add("text", "1 = as fast as the peer", x=even, y=bottom + 16, text_anchor="middle")
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"


if __name__ == "__main__":
    root = Path(__file__).resolve().parents[2]
    (root / PLOT).write_text(draw(read_figures((root / PAGE).read_text())))
