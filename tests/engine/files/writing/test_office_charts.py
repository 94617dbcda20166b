from pptx import Presentation
from pptx.enum.chart import XL_LABEL_POSITION

from engine.files.writing.blocks import Chart
from engine.files.writing.office_charts import add_chart


def plot(kind, xs, *series):
    deck = Presentation()
    chart = Chart(kind, "Title", "x", "y", xs, [(f"s{index}", values) for index, values in enumerate(series)])
    return add_chart(deck.slides.add_slide(deck.slide_layouts[6]), chart, (0, 0, 700, 400), 14).chart.plots[0]


def test_the_lower_of_two_lines_has_its_labels_below():
    lines = plot("line", ["a", "b"], [100, 101], [102, 104]).series
    assert [line.data_labels.position for line in lines] == [XL_LABEL_POSITION.BELOW, XL_LABEL_POSITION.ABOVE]


def test_a_pie_with_thin_slices_has_its_values_in_the_legend():
    assert list(plot("pie", ["a", "b", "c"], [1000, 5, 4]).categories) == ["a: 1,000", "b: 5", "c: 4"]
    assert list(plot("pie", ["a", "b", "c"], [10, 5, 4]).categories) == ["a", "b", "c"]
