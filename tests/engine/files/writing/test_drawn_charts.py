import pytest
from lxml import etree

from engine.files.writing.blocks import Chart
from engine.files.writing.drawn_charts import draw
from engine.files.writing.fonts import fonts_for

pytestmark = pytest.mark.filterwarnings("error:Glyph")  # matplotlib's warning of a character that it can't draw


def drawn(kind, xs, *series):
    chart = Chart(kind, "Title", "x", "y", xs, [(f"s{index}", values) for index, values in enumerate(series)])
    return etree.fromstring(draw(chart, fonts_for("Title"), "svg"))


def texts(kind, xs, *series):
    return [text.text for text in drawn(kind, xs, *series).iter("{*}text")]


@pytest.mark.parametrize("kind", ["bar", "barh", "line", "scatter"])
def test_each_value_is_written_beside_its_mark(kind):
    shown = texts(kind, [-1, 2, 3], [1234.5, -77, float("nan")])
    assert {"1,234.5", "-77.0"} <= set(shown)
    assert "nan" not in shown


@pytest.mark.parametrize(("kind", "numbers"), [("pie", {"a: 317", "b: 103"}), ("line", {"317", "103"})])
def test_the_only_numbers_in_a_charts_text_are_its_values(kind, numbers):
    assert {text for text in texts(kind, ["a", "b"], [317, 103]) if text[-1] in "0123456789%"} == numbers


def test_a_long_line_is_labelled_at_its_end_and_its_extremes():
    values = [500.5] * 20 + [901.5] + [500.5] * 20 + [103.5] + [500.5] * 20 + [707.5]
    assert {text for text in texts("line", list(range(63)), values) if ".5" in text} == {"901.5", "103.5", "707.5"}


def test_labels_are_not_written_over_each_other():
    shown = texts("line", ["a", "b"], [10.25, 900.25], [10.5, 700.5], [10.75, 500.75])
    assert sum(text in shown for text in ("10.25", "10.50", "10.75")) == 2
    assert {"900.25", "700.50", "500.75"} <= set(shown)


def test_the_labels_of_close_lines_stand_on_their_own_sides_in_their_own_colours():
    chart = drawn("line", ["a", "b", "c"], [100.25, 104.25, 20.5], [102.75, 101.75, 20.5])
    labels = {text.text: text for text in chart.iter("{*}text")}

    def depth(text):
        return float(labels[text].get("y"))

    assert depth("100.25") > depth("102.75")
    assert depth("104.25") < depth("101.75")
    assert "#1f77b4" in labels["100.25"].get("style")
    assert "#ff7f0e" in labels["102.75"].get("style")


def test_bars_too_thin_for_labels_get_a_scale_instead():
    def labels_and_scale(count):
        chart = ("bar", [f"n{index}" for index in range(count)], [1000.5] * count)
        return "1,000.5" in texts(*chart), bool(drawn(*chart).xpath("//*[@id='ytick_1']"))

    assert [labels_and_scale(5), labels_and_scale(100)] == [(True, False), (False, True)]
