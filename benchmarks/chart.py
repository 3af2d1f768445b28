"""A bar for each job: Headrace's time divided by that of the fastest peer, as SVG."""

from html import escape
from math import log2

_WIDTH, _ROW, _TOP = 860, 18, 44
# Where the names end, where a ratio of 1 is drawn, and the length of a doubling.
_NAMES, _LEVEL, _DOUBLING = 200, 560, 70
_TICKS = {1 / 16: "1/16", 1 / 8: "1/8", 1 / 4: "1/4", 1 / 2: "1/2", 1: "same", 2: "2x", 4: "4x"}
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #57606a }
line { stroke: #d0d7de }
.faster { fill: #2da44e } .slower { fill: #bf8700 }
@media (prefers-color-scheme: dark) { text { fill: #adbac7 } line { stroke: #444c56 } }
"""


def svg(bars: list[tuple[str, str, float]]) -> str:
    """`bars` holds each job's name, its fastest peer, and the ratio of the times."""
    height = _TOP + _ROW * len(bars) + 8
    parts = [_text(_LEVEL, 14, "Headrace's time against the fastest peer's. Left is faster.", "middle")]
    for ratio, label in _TICKS.items():
        x = _position(ratio)
        parts += [f'<line x1="{x}" x2="{x}" y1="{_TOP - 4}" y2="{height - 8}"/>', _text(x, _TOP - 10, label, "middle")]
    for row, (name, peer, ratio) in enumerate(sorted(bars, key=lambda bar: bar[2])):
        y = _TOP + _ROW * row
        left, right = sorted((_LEVEL, _position(ratio)))
        kind = "faster" if ratio <= 1 else "slower"
        parts += [
            _text(_NAMES, y + 11, name, "end"),
            f'<rect class="{kind}" x="{left}" y="{y}" width="{max(right - left, 1)}" height="{_ROW - 5}"/>',
            _text(right + 6, y + 11, f"{ratio:.2f}x {peer}", "start"),
        ]
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"><style>{_STYLE}</style>'
    return "\n".join([opening, *parts, "</svg>\n"])


def _position(ratio: float) -> int:
    return round(_LEVEL + _DOUBLING * log2(min(max(ratio, min(_TICKS)), max(_TICKS))))


def _text(x: int, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
