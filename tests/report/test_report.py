"""Reports, from results written out here: nothing trains."""

import base64
import csv
import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from made_results import CONFIDENCE, NASTY, SEARCH, changed, estimate, make_results

from ordrec_cli.data.dataset import Origin
from ordrec_cli.experiment import published
from ordrec_cli.experiment.config import DataConfig, TableNumbers
from ordrec_cli.experiment.results import Cell, ConfidenceTest
from ordrec_cli.report.folder import FILE_NAMES, write_report
from ordrec_cli.report.heat_maps import heat_maps
from ordrec_cli.report.paper_tables import tables
from ordrec_cli.report.records import confidence_csv, trials_csv
from ordrec_cli.report.search_tables import summary_table
from ordrec_cli.report.table import Best, Tied, as_text, spans


def paper_results(name, **numbers):
    results = make_results(title=name, paper=name, tables=TableNumbers(**numbers))
    figures = published.figures()
    return replace(results, published={"factors": figures["factors"], **figures[name]})


def table_of(results, start):
    return next(table for table in tables([results]) if table.full_title.startswith(start))


def words(table):
    return " ".join(as_text(table).split())


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def written(results, folder, command="ordrec reproduce films"):
    paths = write_report(results, folder, command)
    return {path.name: path.read_text("utf-8") for path in paths if path.suffix != ".pdf"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text

    @property
    def drawn_texts(self):
        images = [one.partition(",")[2] for one in self.addresses if one.startswith("data:image")]
        roots = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
        return [" ".join(text.text for text in root.findall(".//{*}text")) for root in roots]


def test_table_1_holds_the_counts_and_the_credit():
    table = table_of(make_results(data=DataConfig(credit="From the club.")), "Table 1.")
    assert table.rows == [["Films", "1,200", "300", "7,000", "1,000", "2,000", "4,567"]]
    assert "From the club." in words(table)


def test_accuracy_marks_the_best_and_those_not_significantly_worse():
    table = table_of(make_results(), "Table 2.")
    assert "SVD++ ~0.9000 0.9100 *75.00% 73.00% OrdRec *0.8900 *0.8800 ~74.00% *76.00%" in words(
        table
    )
    assert [type(text) for text in table.rows[1]] == [str, Tied, str, Best, str]


def test_a_lone_model_is_not_the_best():
    results = make_results()
    assert "*" not in words(table_of(replace(results, cells=results.cells[-2:]), "Table 2."))


def test_a_row_of_fixed_size_is_shown_as_one_run():
    results, name = make_results(), "Biases only (fixed f=0)"
    accuracy, timing = table_of(results, "Table 2."), table_of(results, "Table 5.")
    assert spans(accuracy.rows[0]) == [(name, 1), ("0.9800", 2), ("60.00%", 2)]
    assert spans(timing.rows[0]) == [(name, 1), ("2", 2), ("0.2500", 2)]
    assert len(spans(timing.rows[1])) == 5  # equal figures of different runs stay apart
    assert f"{name} 0.9800 0.9800 60.00% 60.00%" in words(accuracy)
    assert [row[1] for row in table_of(results, "Intervals").rows] == ["0", *["50", "100"] * 2]


def test_a_fixed_size_is_not_merged_across_different_marks():
    results = make_results()
    tied = replace(results.cells[0], metrics={"rmse": estimate(0.98, 0.2)})
    table = table_of(replace(results, cells=[tied, *results.cells[1:]]), "Table 2.")
    assert [type(text) for text in table.rows[0][1:3]] == [Tied, str]


def test_merged_cells_in_each_format(nasty):
    assert r"& \multicolumn{2}{c}{0.9800} & \multicolumn{2}{c}{60.00\%} \\" in nasty["tables.tex"]
    assert '<td colspan="2">0.9800</td><td colspan="2">60.00%</td></tr>' in nasty["report.html"]
    assert "| 0.9800 | 0.9800 | 60.00% | 60.00% |" in nasty["tables.md"]


def test_intervals_and_further_metrics_fit_a_terminal():
    metrics = {"rmse": estimate(0.89, None, 0.002), "fcp": estimate(0.74, 0.3, 0.001)}
    metrics |= {"nll": estimate(1.2), "ece": estimate(0.013), "ndcg": estimate(0.91)}
    table = table_of(replace(changed(make_results(), "ordrec", metrics=metrics), seeds=3), "Inter")
    assert table.rows[3] == [
        *("OrdRec", "50", "0.8800–0.9000", "best", "0.0020"),
        *("73.00%–75.00%", "0.300", "0.10%", "1.2000", "0.0130", "0.9100"),
    ]
    assert table.rows[1][-3:] == ["–"] * 3
    assert max(map(len, as_text(table).splitlines())) <= 120


def test_a_model_that_could_not_run_gives_its_reason_once():
    results = changed(make_results(), "svdpp", problem="It needs numbers.", metrics={}, curve=[])
    for start in ("Table 2.", "Table 5."):
        assert table_of(results, start).rows[1] == ["SVD++", *["n/a"] * 4]
        assert words(table_of(results, start)).count("It needs numbers.") == 1


def test_a_model_beyond_the_paper_is_marked():
    results = changed(make_results(), "svdpp", settings={"model": "newer", "factors": 50})
    text = words(table_of(results, "Table 2."))
    assert "SVD++ †" in text and "OrdRec †" not in text and "beyond the paper" in text


def test_rmse_on_a_scale_without_numbers_is_in_level_positions():
    results = make_results()
    results = replace(results, statistics=replace(results.statistics, numeric=False))
    assert table_of(results, "Table 2.").headers[1] == "RMSE\n(level\npositions)\nf=50"


def test_the_protocol_is_stated():
    plain = words(table_of(make_results(), "Table 2."))
    assert "(untuned)" in plain and "--tune" in plain and "train and validation splits" in plain
    assert "R(u)" not in plain
    other = words(
        table_of(make_results(tuned=True, fit_on="train", held_out_pairs=True), "Table 2")
    )
    assert "untuned" not in other and "Fitted on the train split." in other
    assert "pairs (never the ratings) of validation and test count in R(u)" in other
    searched = replace(make_results(), searches={"ordrec": SEARCH})
    assert "untuned" not in words(table_of(searched, "Table 2."))
    settings = {"model": "svdpp", "factors": 0, "held_out_pairs": True}
    assert "R(u)" in words(
        table_of(changed(make_results(), "biases", settings=settings), "Table 2")
    )


def test_three_experiments_come_in_the_papers_order():
    found = tables(
        [
            paper_results("ymusic2", accuracy=4, timing=5),
            paper_results("netflix", accuracy=2, confidence=6),
            paper_results("ymusic1", accuracy=3, confidence=7),
        ]
    )
    assert [row[0] for row in found[0].rows] == ["ymusic2", "netflix", "ymusic1"]
    assert [table.full_title[:8] for table in found[:7]] == [f"Table {n}." for n in range(1, 8)]
    names = [re.search(r"netflix|ymusic\d", table.title)[0] for table in found[1:7]]
    assert names == ["netflix", "ymusic1", "ymusic2", "ymusic2", "netflix", "ymusic1"]
    unnumbered = sorted(table.title.split()[0] for table in found[7:])
    assert unnumbered == ["Foretelling", *["Intervals"] * 3, "Training", "Training"]


def test_published_figures_stand_beside_ours():
    netflix = paper_results("netflix", confidence=6)
    accuracy = table_of(netflix, "Table 2.")
    assert accuracy.rows[1][0] == "SVD++"  # so the baseline, an SVD++ too, has none
    assert accuracy.rows[-2:] == [
        ["paper", "0.8894", "0.8878", "74.36%", "74.50%"],
        ["ours - paper", "+0.0006", "-0.0078", "-0.36%", "+1.50%"],
    ]
    assert "not our results" in words(accuracy)
    expected = ["All eight features", "-0.500", "-0.510 to -0.490", "0.300", "-0.485", "-0.015"]
    expected += ["0.700", "0.690 to 0.710", "0.300", "0.708", "-0.008"]
    assert table_of(netflix, "Table 6.").rows[-2] == expected
    timing = table_of(paper_results("ymusic2", timing=5), "Table 5.")
    assert timing.rows[-2] == ["paper", "25", "25", "871", "1,030"]
    assert timing.rows[-1] == ["ours - paper", "-23", "-23", "-870.8", "-1,029.8"]
    assert "other hardware" in words(timing)


def test_published_confidence_is_only_ordrecs_at_a_margin_of_1():
    netflix = paper_results("netflix", confidence=6)
    wider = table_of(
        changed(netflix, "ordrec", confidence=replace(CONFIDENCE, margin=2)), "Table 6"
    )
    assert wider.rows[0] == [
        "Constant",
        "-0.500",
        "-0.510 to -0.490",
        "0.010",
        "0.700",
        "0.690 to 0.710",
        "0.010",
    ]
    assert "over 2 levels" in words(wider)
    both = changed(netflix, "svdpp", confidence=CONFIDENCE)
    assert "OrdRec" in table_of(both, "Table 6.").title
    assert table_of(both, "Foretelling SVD++").headers == [
        "Classifier",
        "Log-likelihood",
        "95% interval",
        "p",
        "AUC",
        "95% interval",
        "p",
    ]


def test_other_data_gets_reasons_and_no_published_figure():
    results = replace(paper_results("netflix"), published=None, differences=["9 users, not 10"])
    text = words(table_of(results, "Table 2."))
    assert "No published figure is shown" in text and "9 users, not 10" in text
    assert "paper" not in [row[0] for row in table_of(results, "Table 2.").rows]


def test_confidence_has_twelve_rows_or_says_why_not():
    table = table_of(make_results(), "Table 6.")
    assert len(table.rows) == 12 and "over 1 level; 25.0% are" in words(table)
    none = table_of(
        changed(make_results(), "ordrec", confidence=ConfidenceTest(1, 0, {}, {}, "")), "Table 6."
    )
    assert not none.rows and "all large or all small" in words(none)


def test_the_miss_probability_is_marked_and_has_no_published_figure():
    netflix = paper_results("netflix", confidence=6)
    table = table_of(netflix, "Table 6.")
    *_, worse, tied, miss = table.rows
    assert miss[:6] == ["Probability of a miss †", "-0.500", "-0.510 to -0.490", "best", "–", "–"]
    assert [type(row[6]).__name__ for row in (worse, tied, miss)] == ["str", "Tied", "Best"]
    assert "† marks a measure beyond the paper" in words(table)
    records = list(csv.DictReader(confidence_csv([netflix]).splitlines()))
    keys = ("classifier", "metric", "value", "best", "p_value", "beyond_paper")
    assert [[record[key] for key in keys] for record in records[-3::2]] == [
        ["all", "auc", "0.7", "false", "0.3", "false"],
        ["miss_probability", "auc", "0.7", "true", "", "true"],
    ]
    assert [bool(record["published"]) for record in records] == [True] * 22 + [False] * 2


def test_search_tables():
    summary = summary_table(SEARCH, "Tuning", Origin(), numeric=True)
    assert ["item_bias", "0.02", "0.004"] in summary.rows
    assert "user_factors (not searched)" in words(summary)
    assert "from 0.9500 to 0.9000" in words(summary)
    assert "6 runs: it reached max_trials = 6" in words(summary)
    lines = trials_csv({"ordrec": SEARCH}, Origin("x", True)).splitlines()
    released = "data,simulated,row,metric,round,type,rate,penalty,status,score,epochs,chosen"
    assert lines[0] == f"{released},values"
    assert lines[4] == "SIMULATED x,true,ordrec,rmse,1,item_bias,0.02,0.004,finished,0.9,7,true,"


@pytest.mark.parametrize(("metric", "merits"), [("rmse", [0, 1, 0.75]), ("fcp", [1, 0, 0.25])])
def test_a_heat_map_shades_finished_trials_from_worst_to_best(metric, merits):
    [grid] = heat_maps(replace(SEARCH, metric=metric))
    rates, (slow, medium, fast) = zip(*grid.rows, strict=True)
    assert (rates, grid.penalties) == (("0.01", "0.02", "5"), ["0.004", "0.04"])
    assert [slow[0].merit, medium[0].merit, medium[1].merit] == pytest.approx(merits)
    assert (slow[1].status, fast[0].text, fast[1]) == ("stopped early", "diverged", None)


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    """A tuned report on simulated data, with markup in all of the user's text."""
    origin = Origin(simulated=True, caveats=("1. Half of the users stand in.",))
    results = make_results(origin, title=NASTY, data=DataConfig(credit=NASTY))
    results = changed(results, "ordrec", title=NASTY)
    results = changed(results, "svdpp", title="[a]\n\n\x1b*b")
    statistics = replace(results.statistics, levels=[r"$\x$", "<low>", "映"], numeric=False)
    results = replace(results, statistics=statistics, searches={"ordrec": SEARCH})
    return written([results], tmp_path_factory.mktemp("nasty"), "ordrec reproduce '<i>```\udcff'")


def test_everything_from_simulated_data_says_so(nasty):
    assert set(nasty) == set(FILE_NAMES) - {"slices.csv"}
    sections = nasty["tables.md"].split("\n## ")[1:]
    assert len(sections) == 6
    for section in sections:
        assert "SIMULATED" in section.splitlines()[0]
        assert r"1\. Half of the users stand in." in section
    assert nasty["tables.tex"].count(r"\caption{") == 6
    assert len(re.findall(r"\\caption\{.*SIMULATED", nasty["tables.tex"])) == 6
    assert ["SIMULATED" in text for text in Page(nasty["report.html"]).drawn_texts] == [True] * 5
    for record in records(nasty["results.csv"]) + records(nasty["trials.csv"]):
        assert (record["simulated"], record["data"]) == ("true", f"SIMULATED {NASTY}")
    for name in ("results.json", "manifest.json"):
        assert json.loads(nasty[name])["experiments"]["films"]["simulated"] is True


def test_the_page_is_self_contained_and_users_text_stays_text(nasty):
    page = Page(nasty["report.html"])
    assert not page.tags & {"script", "b", "i", "low"}
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert NASTY in page.text and "ordrec reproduce '<i>" in page.text
    assert r"$\x$ <low> 映" in page.drawn_texts[0]
    for marked in ('class="best">0.8900', 'class="tied">0.9000', '<td class="stopped-early"'):
        assert marked in nasty["report.html"]


def test_users_text_stays_text_in_markdown_and_csv(nasty):
    name = r"=1+1 \<b\>\&\</b\> \$x\_^\$ 5% \#{\\bye} \~\|\*a\* \[b\] \`c\` -- é★映"
    assert f"| {name} | **0.8900** | **0.8800** | *74.00%* | **76.00%** |" in nasty["tables.md"]
    assert "\n``````\nordrec reproduce '<i>```?'\n``````\n" in nasty["tables.md"]
    titles = {record["title"] for record in records(nasty["results.csv"])}
    assert titles == {"Biases only", "[a] *b", f"'{NASTY}"}


def test_users_text_stays_text_in_latex(nasty):
    row = r"{[}a{]} {*}b & \underline{0.9000} & 0.9100 & \textbf{75.00\%} & 73.00\% \\"
    assert row in nasty["tables.tex"].splitlines()
    assert r"\$x\_\textasciicircum{}\$ 5\% \#\{\textbackslash{}bye\}" in nasty["tables.tex"]


@pytest.mark.slow
def test_csv_and_json_hold_the_results(tmp_path):
    results = changed(paper_results("netflix"), "svdpp", problem="No.", metrics={}, curve=[])
    results = changed(results, "ordrec", curve=[1.0, 0.9, float("nan")])
    unused = {"trials.csv", "slices.csv"}
    files = written([results], tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"figures", *FILE_NAMES} - unused
    rows = {(r["row"], r["factors"], r["metric"]): r for r in records(files["results.csv"])}
    assert len(rows) == 10
    expected = {"value": "0.74", "low": "0.73", "high": "0.75", "p_value": "0.3", "best": "false"}
    expected |= {"published": "0.7436", "simulated": "false", "seed_stdev": "", "epochs": "2"}
    assert expected.items() <= rows["ordrec", "50", "fcp"].items()
    assert rows["biases", "100", "rmse"]["model_factors"] == "0"
    assert rows["svdpp", "50", ""]["problem"] == "No."
    stored = json.loads(files["results.json"], parse_constant=pytest.fail)["experiments"]["netflix"]
    assert stored["cells"][4]["curve"] == [1.0, 0.9, None]
    assert stored["cells"][4]["confidence"]["classifiers"]["gini"]["auc"] == 0.7
    assert stored["experiment"]["factors"] == [50, 100]
    manifest = json.loads(files["manifest.json"])
    assert manifest["command"] == "ordrec reproduce films"
    assert manifest["experiments"]["netflix"]["data_fingerprint"] == "ab"


@pytest.mark.slow
def test_a_report_in_which_nothing_ran(tmp_path):
    results = make_results()
    cells = [Cell(one.row, one.title, one.factors, one.settings, "No.") for one in results.cells]
    page = Page(written([replace(results, cells=cells)], tmp_path)["report.html"])
    assert len(page.drawn_texts) == 1 and "n/a (Biases only, SVD++, OrdRec): No." in page.text


@pytest.mark.slow
def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, ordrec_cli.report.folder; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
