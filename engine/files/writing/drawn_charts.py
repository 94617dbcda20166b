"""Draws a chart as a picture, with each value written beside its mark where there is room."""

import io
import math
import textwrap
from typing import Any, Literal

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal

from engine.files.table_export import spelled
from engine.files.writing.blocks import Chart, is_continuous
from engine.files.writing.fonts import Fonts
from engine.files.writing.style import INK, LINE, MUTED, SERIES, width_of

_WIDTH_INCHES = 6.4  # about that of a page's text, so that sizes here are sizes on paper
_WIDTH_PIXELS = 1200
_HEIGHT_INCHES = {"png": 3.52, "svg": 3.1}  # a flatter chart leaves smaller gaps at the foot of a page
_FONT_POINTS = 9
_STYLE: Any = {
    "text.parse_math": False,  # "$5 to $10" is text
    "svg.fonttype": "none",  # and it can be searched for in a PDF
    "font.size": _FONT_POINTS,
    "text.color": f"#{INK}",
    "axes.prop_cycle": f"cycler(color={list(SERIES)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": f"#{LINE}",
    "axes.labelcolor": f"#{MUTED}",
    "axes.formatter.useoffset": False,
    "grid.color": f"#{LINE}",
    "grid.linewidth": 0.5,
    "xtick.color": f"#{INK}",
    "ytick.color": f"#{INK}",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "date.converter": "concise",
}


def draw(chart: Chart, fonts: Fonts, form: Literal["png", "svg"]) -> bytes:
    with matplotlib.rc_context({**_STYLE, "font.family": fonts.families}):
        size = (_WIDTH_INCHES, _height_inches(chart, _HEIGHT_INCHES[form]))
        figure = Figure(figsize=size, dpi=_WIDTH_PIXELS / _WIDTH_INCHES, layout="constrained")
        FigureCanvasAgg(figure)
        axes = figure.add_subplot()
        if chart.title:
            figure.suptitle(_wrapped(chart.title, 42), x=0.008, ha="left", size=11, weight="bold")
        if chart.kind == "pie":
            _pie(figure, axes, chart)
        else:
            _plot(figure, axes, chart)
        figure.savefig(file := io.BytesIO(), format=form)
    return file.getvalue()


def _label(value: object) -> str:
    text = "(none)" if value is None else " ".join(spelled(value).removesuffix(" 00:00:00").split())
    return text if len(text) <= 40 else f"{text[:39]}…"


def _height_inches(chart: Chart, usual: float) -> float:
    if chart.kind == "barh":
        return min(max(2.2, 1 + len(chart.xs) * (0.1 + 0.16 * len(chart.series))), 18)
    return max(usual, 0.6 + 0.22 * len(chart.xs)) if chart.kind == "pie" else usual


def _wrapped(text: str, room: float) -> str:
    """Breaks a text into lines that are about `room` wide, in multiples of the font's size."""
    return textwrap.fill(text, max(1, int(room * len(text) / width_of(text)))) if text else ""


def _plot(figure: Figure, axes: Any, chart: Chart) -> None:
    marks = _bars(axes, chart) if chart.kind in ("bar", "barh") else _points(axes, chart)
    across, along = (axes.yaxis, axes.xaxis) if chart.kind == "barh" else (axes.xaxis, axes.yaxis)
    across.set_label_text(_label(chart.x_name))
    along.set_label_text(_label(chart.y_name))
    along.set_major_formatter(lambda value, _: f"{round(value, 12) + 0:,.15g}")
    along.set_tick_params(labelcolor=f"#{MUTED}")
    if len(chart.series) > 1:
        names = [_label(name) for name, _ in chart.series]
        columns = max(1, int(50 / (max(map(width_of, names)) + 4)))
        figure.legend(marks, names, loc="outside lower center", ncols=columns, frameon=False, handlelength=1.2)
    if _hide_crowded(figure, axes) < len(chart.values) or chart.kind == "scatter":
        along.grid(True)
    elif chart.kind != "line":  # every bar has its value, so a scale would only add clutter
        along.set_ticks([])
    _draw_as_shapes(along.get_ticklabels() + (across.get_ticklabels() if chart.kind == "scatter" else []))


def _draw_as_shapes(texts: list[Any]) -> None:
    """Keeps numbers that the author didn't write out of a PDF's text, where they would be figures with no source."""
    for text in texts:
        text.set_path_effects([Normal()])


def _name_ticks(axes: Any, chart: Chart) -> None:
    xs = chart.xs
    room = 44  # the axis's length, in multiples of the font's size
    names = [_label(x) for x in xs]
    each = room / len(xs) - 0.4
    widest_word = max((width_of(word) for name in names for word in name.split()), default=0)
    if widest_word <= each and max(map(width_of, names)) <= 2.5 * each:
        lines = [name if width_of(name) <= each else _wrapped(name, max(each, widest_word + 1)) for name in names]
        axes.set_xticks(range(len(xs)), lines)
    elif chart.kind == "line" and len(xs) > 12:  # the names between those shown can be guessed
        step = math.ceil((max(map(width_of, names)) + 1.5) * len(xs) / room)
        axes.set_xticks(range(0, len(xs), step), names[::step])
    else:
        step = math.ceil(len(xs) / 40)
        axes.figure.set_figheight(axes.figure.get_figheight() + 0.07 * max(map(width_of, names)))
        axes.tick_params(axis="x", labelsize=_FONT_POINTS if len(xs) <= 20 else _FONT_POINTS - 2)
        axes.set_xticks(range(0, len(xs), step), names[::step], rotation=45, ha="right", rotation_mode="anchor")


def _bars(axes: Any, chart: Chart) -> list[Any]:
    width = 0.72 / len(chart.series)
    plot = axes.bar if chart.kind == "bar" else axes.barh
    marks = [
        plot([position - 0.36 + width * (index + 0.5) for position in range(len(chart.xs))], values, width)
        for index, (_, values) in enumerate(chart.series)
    ]
    labels = [_value_labels(chart, values) for _, values in chart.series]
    widest = max(width_of(text) for texts in labels for text in texts)
    room = 54 / len(chart.xs) * (width if len(marks) > 1 else 1)
    on_end = chart.kind == "bar" and widest > room  # too wide to stand side by side
    if chart.kind == "barh" or room >= 1:
        for bars, texts in zip(marks, labels, strict=True):
            axes.bar_label(bars, texts, padding=3, size=_FONT_POINTS - 1, rotation=90 if on_end else 0)
    axes.spines[:].set_visible(False)
    (axes.axhline if chart.kind == "bar" else axes.axvline)(0, color=f"#{MUTED}", lw=0.6)
    if chart.kind == "bar":
        _name_ticks(axes, chart)
        axes.set_xlim(-0.6, len(chart.xs) - 0.4)
        axes.margins(y=0.1 + (0.05 * widest if on_end else 0))
    else:
        axes.set_yticks(range(len(chart.xs)), map(_label, chart.xs))
        axes.set_ylim(len(chart.xs) - 0.4, -0.6)
        axes.margins(x=0.04 + 0.03 * widest)
        axes.locator_params(axis="x", nbins=5)
    return marks


def _points(axes: Any, chart: Chart) -> list[Any]:
    xs = chart.xs
    if not is_continuous(xs):
        _name_ticks(axes, chart)
        xs = list(range(len(xs)))
    elif all(isinstance(x, int) for x in xs):
        axes.locator_params(axis="x", integer=True)  # no year 2024.5
    marker = "o" if chart.kind == "scatter" or len(xs) <= 40 else ""
    order = sorted(range(len(xs)), key=xs.__getitem__)
    xs, series = [xs[at] for at in order], [[values[at] for at in order] for _, values in chart.series]
    marks = []
    for number, values in enumerate(series):
        [line] = axes.plot(xs, values, marker=marker, ms=4, lw=1.8 if chart.kind == "line" else 0)
        marks.append(line)
        colour = line.get_color() if len(series) > 1 else f"#{INK}"  # shows whose label it is
        chosen = _points_to_label(chart, values)
        for at, text in zip(chosen, _value_labels(chart, [values[at] for at in chosen]), strict=True):
            if (below := chart.is_under_its_neighbour(number, order[at])) is None:
                below = _is_in_a_dip(chart, values, at)  # there the line is above the point
            place = {"xytext": (0, -5 if below else 5), "ha": "center", "va": "top" if below else "bottom"}
            look = {"size": _FONT_POINTS - 1, "color": colour}
            axes.annotate(text, (xs[at], values[at]), textcoords="offset points", **place, **look)
    axes.margins(x=0.06, y=0.14)
    return marks


def _points_to_label(chart: Chart, values: list[float]) -> list[int]:
    """Chooses every point of a small chart. A long line gets its last, and if alone, its highest and lowest."""
    known = [at for at, value in enumerate(values) if not math.isnan(value)]
    if len(chart.xs) * len(chart.series) <= 24 or not known:
        return known[::-1]
    ends = [known[-1], max(known, key=values.__getitem__), min(known, key=values.__getitem__)]
    return list(dict.fromkeys(ends if len(chart.series) == 1 else ends[:1])) if chart.kind == "line" else []


def _is_in_a_dip(chart: Chart, values: list[float], at: int) -> bool:
    around = [value for value in values[max(at - 1, 0) : at + 2] if not math.isnan(value)]
    return chart.kind == "line" and values[at] < sum(around) / len(around)


def _value_labels(chart: Chart, values: list[float]) -> list[str]:
    decimals = chart.decimals
    return ["" if math.isnan(value) else f"{value:,.{decimals}f}" for value in values]


def _hide_crowded(figure: Figure, axes: Any) -> int:
    """Removes each value label that would be written over an earlier one or a point, and returns how many are left."""
    figure.draw_without_rendering()
    taken: list[Any] = []
    points = [axes.transData.transform(line.get_xydata()) for line in axes.lines if line.get_marker() == "o"]
    for text in [text for text in axes.texts if text.get_text()]:
        box = text.get_window_extent().shrunk(1, 0.8)
        if box.count_overlaps(taken) or any(map(box.count_contains, points)):
            text.remove()
        else:
            taken.append(box)
    return len(taken)


def _pie(figure: Figure, axes: Any, chart: Chart) -> None:
    """The values go in the legend, where those of thin slices can't collide."""
    values = chart.series[0][1]
    shares = [100 * value / sum(values) for value in values]
    names = [f"{_label(x)}: {text}" for x, text in zip(chart.xs, _value_labels(chart, values), strict=True)]
    colours = [(f"#{SERIES[at % len(SERIES)]}", 1 if at < len(SERIES) else 0.5) for at in range(len(values))]
    ring = {"width": 0.42, "edgecolor": "white", "linewidth": 1.2}
    labels = [f"{share:.1f}%" if share >= 4 else "" for share in shares]
    slices = axes.pie(values, labels=labels, colors=colours, startangle=90, counterclock=False, wedgeprops=ring)[0]
    _draw_as_shapes(axes.texts)
    place = {"loc": "center left", "bbox_to_anchor": (1.08, 0.5), "alignment": "left"}
    axes.legend(slices, names, title=_label(chart.y_name), frameon=False, handlelength=0.8, **place)
    _hide_crowded(figure, axes)
