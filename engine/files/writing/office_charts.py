"""A chart as Word and PowerPoint keep it: with its data, so that it can be edited, and in the reader's own fonts."""

import math
import re
from typing import Any

from pptx.chart.data import CategoryChartData, XyChartData
from pptx.chart.datalabel import DataLabels
from pptx.dml.color import RGBColor
from pptx.enum.chart import (
    XL_CHART_TYPE,
    XL_LABEL_POSITION,
    XL_LEGEND_POSITION,
    XL_MARKER_STYLE,
    XL_TICK_LABEL_POSITION,
    XL_TICK_MARK,
)
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

from engine.files.writing.blocks import Chart
from engine.files.writing.style import INK, LINE, MUTED, SERIES, width_of

_TYPES = {
    "bar": XL_CHART_TYPE.COLUMN_CLUSTERED,
    "barh": XL_CHART_TYPE.BAR_CLUSTERED,
    "line": XL_CHART_TYPE.LINE_MARKERS,
    "scatter": XL_CHART_TYPE.XY_SCATTER,
    "pie": XL_CHART_TYPE.PIE,
}


def add_chart(slide: Any, chart: Chart, box: tuple[float, float, float, float], size: float) -> Any:
    """Puts the chart on a slide and returns its frame. `box` is left, top, width and height in points."""
    frame = slide.shapes.add_chart(_TYPES[chart.kind], *map(Pt, box), _data(chart))
    drawn = frame.chart
    _set_font(drawn.font, size, INK)
    _remove_border(drawn.element)
    title = _pie_title(chart) if chart.kind == "pie" else chart.title
    drawn.has_title = bool(title)
    if title:
        _set_title(drawn.chart_title, title, size * 1.2, INK, bold=True)
    drawn.has_legend = len(chart.series) > 1 or chart.kind == "pie"
    if drawn.has_legend:
        drawn.legend.position = XL_LEGEND_POSITION.RIGHT if _has_thin_slices(chart) else XL_LEGEND_POSITION.BOTTOM
        drawn.legend.include_in_layout = False
    label_size = _label_size(chart, box, size)
    if chart.kind != "pie":
        _style_axes(drawn, chart, size)
        _fit_names(drawn.category_axis.tick_labels, chart, box, size)
    if chart.kind in ("bar", "barh") and label_size:  # every bar has its value, so a scale would only add clutter
        drawn.value_axis.has_major_gridlines = False
        drawn.value_axis.tick_label_position = XL_TICK_LABEL_POSITION.NONE
    if chart.kind in ("bar", "barh"):
        drawn.plots[0].gap_width = 50
    drawn.plots[0].vary_by_categories = chart.kind == "pie"
    shares_room = chart.kind in ("line", "scatter") and len(chart.series) > 1
    for at, (series, colour) in enumerate(zip(drawn.plots[0].series, SERIES, strict=False)):
        _colour(series, chart, colour)
        ink, position = colour if shares_room else INK, _label_position(chart, at)
        if label_size:
            _label_values(series, chart, label_size, ink, position)
        elif chart.kind == "line":
            _label_last_value(series, chart, size, ink, position)
    return frame


def describe(chart: Chart) -> str:
    """The chart's data in words, for a screen reader or a program that can't see it."""
    series = (
        f"{name}: " + "; ".join(f"{x} = {y:.15g}" for x, y in zip(chart.xs, values, strict=True) if not math.isnan(y))
        for name, values in chart.series
    )
    return ". ".join(filter(None, [chart.title, *series]))


def _pie_title(chart: Chart) -> str:
    """A pie has no axis to say what its values are, so the title names their unit."""
    unit = "".join(re.findall(r" \([^()]+\)$", chart.y_name))
    return (chart.title if unit.strip(" ()") in chart.title else chart.title + unit) if chart.title else chart.y_name


def _data(chart: Chart) -> Any:
    data: Any = XyChartData() if chart.kind == "scatter" else CategoryChartData()
    if _has_thin_slices(chart):  # their labels would collide, so the values go in the legend
        shown = (f"{value:,.{chart.decimals}f}" for value in chart.values)
        data.categories = [_no_formula(f"{x}: {value}") for x, value in zip(chart.xs, shown, strict=True)]
    elif chart.kind != "scatter":
        data.categories = map(_no_formula, chart.xs)
    for name, values in chart.series:
        if chart.kind == "scatter":
            series = data.add_series(_no_formula(name))
            for x, y in zip(chart.xs, values, strict=True):
                if not math.isnan(y):
                    series.add_data_point(x, y)
        else:
            data.add_series(_no_formula(name), [None if math.isnan(value) else value for value in values])
    return data


def _has_thin_slices(chart: Chart) -> bool:
    return chart.kind == "pie" and sum(value < 0.04 * sum(chart.values) for value in chart.values) > 1


def _no_formula(text: str) -> str:
    return f" {text}" if text.startswith(("=", "{=")) else text  # the data is also stored as a spreadsheet


def _remove_border(space: Any) -> None:
    """Word would draw a frame with round corners."""
    space.chart.addnext(parse_xml(f"<c:spPr {nsdecls('c', 'a')}><a:noFill/><a:ln><a:noFill/></a:ln></c:spPr>"))
    for old in space.xpath("c:roundedCorners"):
        space.remove(old)
    space.insert(len(space.xpath("c:date1904")), parse_xml(f'<c:roundedCorners {nsdecls("c")} val="0"/>'))


def _style_axes(drawn: Any, chart: Chart, size: float) -> None:
    across, along = drawn.category_axis, drawn.value_axis
    for axis, name in ((across, chart.x_name), (along, chart.y_name)):
        axis.major_tick_mark = XL_TICK_MARK.NONE
        axis.tick_label_position = XL_TICK_LABEL_POSITION.LOW  # clear of negative bars
        if name:
            _set_title(axis.axis_title, name, size, MUTED)
    across.format.line.color.rgb = RGBColor.from_string(LINE)
    along.format.line.fill.background()
    along.major_gridlines.format.line.color.rgb = RGBColor.from_string(LINE)
    along.major_gridlines.format.line.width = Pt(0.5)
    _set_font(along.tick_labels.font, size, MUTED)
    if max(chart.values, default=0) - min(chart.values, default=0) >= 100:
        along.tick_labels.number_format = "#,##0"
    if chart.kind in ("bar", "barh") and min(chart.values, default=0) >= 0:
        along.minimum_scale = 0  # Office would cut the bars short, which overstates their differences
    if chart.kind == "barh":
        across.reverse_order = True  # the first row on top, which also moves the values' axis there
        along.tick_label_position = XL_TICK_LABEL_POSITION.HIGH


def _fit_names(names: Any, chart: Chart, box: tuple[float, float, float, float], size: float) -> None:
    """Office leaves out the names that don't fit, and a bar without its name says nothing."""
    if chart.kind in ("bar", "barh"):
        room = 0.45 * box[2] if chart.kind == "bar" else 0.65 * box[3]
        _set_font(names.font, min(size, max(room / len(chart.xs), 6)), INK)
    elif chart.kind == "line" and len(chart.xs) > 12 and max(map(len, chart.xs)) > 4:
        _set_font(names.font, 0.85 * size, INK)
        names._element.txPr.bodyPr.set("rot", str(-45 * 60_000))


def _colour(series: Any, chart: Chart, colour: str) -> None:
    if chart.kind == "pie":
        for at in range(len(chart.xs)):
            look = series.points[at].format
            _fill(look, SERIES[at % len(SERIES)])
            look.fill.fore_color.brightness = 0 if at < len(SERIES) else 0.5
            look.line.color.rgb = RGBColor.from_string("FFFFFF")
    elif chart.kind in ("bar", "barh"):
        _fill(series.format, colour)
        series.invert_if_negative = False
    else:
        dotted = chart.kind == "scatter" or len(chart.xs) <= 40
        series.marker.style = XL_MARKER_STYLE.CIRCLE if dotted else XL_MARKER_STYLE.NONE
        series.marker.size = 6
        _fill(series.marker.format, colour)
        series.marker.format.line.fill.background()
        if chart.kind == "line":
            series.smooth = False
            series.format.line.color.rgb = RGBColor.from_string(colour)
            series.format.line.width = Pt(2)


def _label_size(chart: Chart, box: tuple[float, float, float, float], usual: float) -> float | None:
    """The font size at which the value labels don't touch, or None if that is too small to read."""
    if chart.kind == "pie":
        return None if _has_thin_slices(chart) else usual
    marks = len(chart.xs) * len(chart.series)
    if chart.kind == "barh":
        fitting = 0.65 * box[3] / marks
    else:
        decimals = chart.decimals
        widest = max((width_of(f"{value:,.{decimals}f}") for value in chart.values), default=1)
        fitting = (0.85 if len(chart.series) == 1 else 0.75) * box[2] / marks / widest
    return min(usual, int(fitting)) if fitting >= 0.6 * usual else None


def _label_position(chart: Chart, series: int) -> XL_LABEL_POSITION:
    if chart.kind not in ("line", "scatter"):
        return XL_LABEL_POSITION.OUTSIDE_END
    below = sum(chart.is_under_its_neighbour(series, at) or False for at in range(len(chart.xs)))
    return XL_LABEL_POSITION.BELOW if below > len(chart.xs) / 2 else XL_LABEL_POSITION.ABOVE


def _label_values(series: Any, chart: Chart, size: float, ink: str, position: XL_LABEL_POSITION) -> None:
    labels: Any = DataLabels(series._element.get_or_add_dLbls())  # a scatter series has no `data_labels`
    labels.show_value = True
    labels.number_format = f"#,##0.{'0' * chart.decimals}".rstrip(".")
    labels.position = position
    _set_font(labels.font, size, ink)


def _label_last_value(series: Any, chart: Chart, size: float, ink: str, position: XL_LABEL_POSITION) -> None:
    if known := [at for at, value in enumerate(series.values) if value is not None]:
        label = series.points[known[-1]].data_label
        _set_title(label, f"{series.values[known[-1]]:,.{chart.decimals}f}", size, ink)
        label.position = position
        series.data_labels.show_value = False  # for the other points


def _fill(look: Any, colour: str) -> None:
    look.fill.solid()
    look.fill.fore_color.rgb = RGBColor.from_string(colour)


def _set_title(title: Any, text: str, size: float, colour: str, *, bold: bool = False) -> None:
    run = title.text_frame.paragraphs[0].add_run()
    run.text, run.font.bold = text, bold
    _set_font(run.font, size, colour)


def _set_font(font: Any, size: float, colour: str) -> None:
    font.name, font.size = "Calibri", Pt(round(size))
    font.color.rgb = RGBColor.from_string(colour)
