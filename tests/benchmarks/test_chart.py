from xml.etree import ElementTree

import pytest

from benchmarks import chart
from benchmarks.report import read_tables, speed_table


def described(path):
    return ElementTree.parse(path).find(".//{*}description").text


def test_the_chart_shows_what_the_pages_say(tmp_path):
    chart.draw(tmp_path / "chart.svg")
    assert described(chart.CHART) == described(tmp_path / "chart.svg"), "run `make chart`"


def test_a_comparison_reads_its_own_rows_of_a_printed_table(tmp_path):
    times = {"won": {"dualfit": 2.0, "sklearn": 7.0}, "lost": {"dualfit": 250.0, "sklearn": 1.0}}
    other = speed_table("predict", {"won": {"dualfit": 1.0, "sklearn": 9.0}})
    table = speed_table("fit", times | {"alone": {"dualfit": 1.0}})
    assert list(read_tables(f"{other}\nText.\n\n{table}")) == [other, table]
    (tmp_path / "page.md").write_text(f"{other}\n{table}", encoding="utf-8")
    comparison = chart.Comparison("task", "peer", "page", "fit")
    assert comparison.ratios(tmp_path) == [3.5, 0.004]
    assert comparison._replace(rows="lost").ratios(tmp_path) == [0.004]
    with pytest.raises(ValueError, match=r"page\.md lacks the ratios"):
        comparison._replace(heading="renamed").ratios(tmp_path)
