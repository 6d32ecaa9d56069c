"""A drawing as an SVG element that needs no style sheet."""

from xml.etree.ElementTree import Element, SubElement, tostring

from synprobe.report.columns import visible
from synprobe.report.tree_drawings import Drawing

_WRONG = "#c43c00"
_LABEL = {"font-size": "11", "paint-order": "stroke", "stroke": "#fff", "stroke-width": "3"}
_LOOKS = {
    "word": {"font-size": "15", "fill": "#1c1c1c", "unicode-bidi": "isolate"},
    "label": _LABEL | {"fill": "#005a8d"},
    "label wrong": _LABEL | {"fill": _WRONG, "font-weight": "700", "font-style": "italic"},
    "line": {"fill": "none", "stroke": "#666"},
    "line wrong": {
        "fill": "none",
        "stroke": _WRONG,
        "stroke-dasharray": "4 2",
        "stroke-width": "1.5",
    },
    "tip": {"fill": "#666"},
    "tip wrong": {"fill": _WRONG},
}


def as_svg(drawing: Drawing, caption: str) -> str:
    """For a page, a notebook or a file of its own. Words and labels stay text."""
    width, height = f"{drawing.width:.1f}", f"{drawing.height:.1f}"
    frame = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    type_ = {"font-family": "system-ui, sans-serif", "text-anchor": "middle"}
    names = {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria-label": visible(caption)}
    svg = Element("svg", names | frame | type_)
    SubElement(svg, "rect", width="100%", height="100%", fill="#fff")
    for points, role in drawing.lines:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        SubElement(svg, "polyline", {"class": role, "points": path} | _LOOKS[role])
    for x, y, text, role in drawing.texts:
        place = {"class": role, "x": f"{x:.1f}", "y": f"{y:.1f}"}
        if drawing.right_to_left and role == "word":
            place["direction"] = "rtl"
        SubElement(svg, "text", place | _LOOKS[role]).text = visible(text)
    return tostring(svg, encoding="unicode")
