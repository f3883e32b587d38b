"""The chart in docs/performance.md: one group of bars for each comparison with a peer."""

from html import escape

COLOURS = {"wardn": "#2563eb", "direct": "#94a3b8"}
PEER = "#d97706"
PANEL, BAR, LEFT, LONGEST = 430, 17, 92, 240


def draw(rows):
    rows = [row for row in rows if row.targets and row.figures.keys() & {"0.3.0", "1.0.0", "FastMCP", "cc-safety-net"}]
    shapes, top = [], 12
    for pair in zip(rows[::2], [*rows[1::2], None], strict=False):
        for column, row in enumerate(filter(None, pair)):
            shapes += _panel(row, 12 + column * PANEL, top)
        top += 40 + BAR * max(len(row.figures) for row in pair if row)
    size = f'width="{2 * PANEL + 12}" height="{top}"'
    style = 'font-family="system-ui, sans-serif" font-size="12" fill="#1e293b"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"]
    )


def _panel(row, left, top):
    better = "more" if row.unit == "calls/s" else "less"
    title = f'<tspan font-weight="600">{escape(row.work.replace("`", ""))}</tspan> ({better} is better)'
    yield f'<text x="{left}" y="{top + 12}">{title}</text>'
    for index, (name, figure) in enumerate(row.figures.items()):
        y, width = top + 22 + index * BAR, max(figure / max(row.figures.values()) * LONGEST, 1)
        yield f'<text x="{left + LEFT - 6}" y="{y + 11}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{left + LEFT}" y="{y}" width="{width:.0f}" height="13" fill="{COLOURS.get(name, PEER)}"/>'
        yield f'<text x="{left + LEFT + width + 6:.0f}" y="{y + 11}">{number(figure)} {row.unit}</text>'


def number(figure):
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
