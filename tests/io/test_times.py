"""A time is the true instant however it is spelled, or a message names the doubt."""

import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from ordrec_cli import OrdrecError, load_ratings


def table(times):
    return [(n // 2, n, n % 2, time) for n, time in enumerate(times)]


def seconds_of(times):
    return load_ratings(table(times), split="none").train.columns.times.tolist()


def instants(*texts):
    return [datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() for text in texts]


DATES = [
    *("%Y-%m-%d ", "%Y-%m-%dT", "%Y/%m/%d ", "%Y.%m.%d ", "%Y%m%d ", "%d.%m.%Y ", "%d.%m.%y, "),
    *("%d/%m/%Y ", "%d-%m-%Y ", "%a, %d %b %Y ", "%b %d, %Y ", "%A, %B %d, %Y at ", "%d-%b-%y "),
    *("%d/%b/%Y:", "%Y-%b-%d ", "%d%b%Y:", "%B %dth %Y, "),
]
CLOCKS = ["%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%I:%M:%S %p", "%I:%M:%S.%f\u202f%p"]
ZONES = {
    **{"": 0, "Z": 0, " UTC": 0, " GMT": 0, " PST": -8, " PDT": -7, " EST": -5, " CEST": 2},
    **{" +0100": 1, "+05:30": 5.5, "-03": -3, " -09:30": -9.5, " GMT+2": 2, " UTC-04:00": -4},
    **{" +0800 CST": 8, " GMT+0100 (Central European Time)": 1, "+09:00[Asia/Tokyo]": 9},
}


@pytest.mark.parametrize("source", ["file", "memory"])
def test_random_instants_in_every_spelling_and_zone_come_back(tmp_path, source):
    rng, moments, texts = random.Random(0), [], []
    zones = {name: timezone(timedelta(hours=hours)) for name, hours in ZONES.items()}
    zones[" America/New_York"] = ZoneInfo("America/New_York")
    spellings = [(date + clock, name) for date in DATES for clock in CLOCKS for name in zones]
    for spelling, name in spellings:
        if name == "Z" and spelling.endswith("%p"):
            continue
        moments.append(rng.randrange(10**8, 2 * 10**9) + 0.25 * ("%f" in spelling))
        text = datetime.fromtimestamp(moments[-1], zones[name]).strftime(spelling) + name
        texts.append(rng.choice([str, str.lower, str.upper])(text))
    rows = table([*texts, "1600000000"])
    if source == "file":
        lines = ["user\titem\trating\ttime", *("\t".join(map(str, row)) for row in rows)]
        (rows := tmp_path / "r.tsv").write_text("\n".join(lines), encoding="utf-8")
    found = load_ratings(rows, split="none").train.columns.times.tolist()
    assert dict(zip(texts, found, strict=False)) == dict(zip(texts, moments, strict=True))
    assert found[-1] == 1600000000


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("2020-01-01 01:00 PM", "2020-01-01 13:00"),
        ("2020-01-01 12:05 a.m.", "2020-01-01 00:05"),
        ("Feb 1, 2021 1:05 PM", "2021-02-01 13:05"),
        ("Sept. 1 2021 1pm", "2021-09-01 13:00"),
        ("2021.02.01", "2021-02-01"),
        ("20210201T100000Z", "2021-02-01 10:00"),
        ("2021-02-01T10:00+01:00", "2021-02-01 09:00"),
        ("Mon Feb  1 10:00:00 2021", "2021-02-01 10:00"),
        ("Mon Feb 01 10:00:00 -0200 2021", "2021-02-01 12:00"),
        ("20210201T1005", "2021-02-01 10:05"),
        ("2021-02-01T10Z", "2021-02-01 10:00"),
        ("2021-02-01\t10:00:00+05:30:00", "2021-02-01 04:30"),
        ("2021-02-01 10:00 (EST)", "2021-02-01 15:00"),
        ("1:05 PM, Feb 1, 2021", "2021-02-01 13:05"),
        ("12.31.2020", "2020-12-31"),
        ("20210201", "2021-02-01"),
    ],
)
def test_other_spellings(text, instant):
    assert seconds_of([text, "2000-01-01"]) == instants(instant, "2000-01-01")


@pytest.mark.parametrize(
    ("times", "dates"),
    [
        (["31122019", "01012020"], ["2019-12-31", "2020-01-01"]),
        ([12312019, 1022020], ["2019-12-31", "2020-01-02"]),
        ([20200131, 20191231235958], ["2020-01-31", "2019-12-31 23:59:58"]),
        (["31122019235958", "01012020000000"], ["2019-12-31 23:59:58", "2020-01-01"]),
        ([1577836800, 1546300800000], ["2020-01-01", "2019-01-01"]),
    ],
)
def test_numbers_that_are_dates(times, dates):
    assert seconds_of(times) == instants(*dates)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        *(
            ([text, "2020-01-01"], "is not a date")
            for text in ("2020-01-01 10:00 or so", "2020-02-30", "2020-01-01 13:00 AM", "10:00")
        ),
        (["2020-01-01 10:00:00+25:00", "2020-01-01 10:61"], "is not a date"),
        (["2020-01-01 10:00:00 CST", "2020-01-01"], "zone.*offset"),
        (["2020-11-01 01:30 America/New_York", "2020-01-01"], "zone.*offset"),
        (["01022020", "02012020"], "day or the month"),
        (["31022020", "31122019", "30122019"], "is not a date"),
        (["43831", "2019-01-01"], "number among dates"),
    ],
)
def test_an_unclear_time_stops_only_what_needs_it(times, message):
    assert np.isnan(seconds_of(times)[0])
    with pytest.raises(OrdrecError, match=f"row 1: the time .*{message}"):
        load_ratings(table(times), split="time:0,0.5")


@pytest.mark.parametrize(
    ("times", "summary", "warning"),
    [
        ([1577836800, 999999999], "Times: 2001-09-09 01:46:39 to 2020-01-01 00:00:00 UTC", ""),
        ([3, 1, 2], "numbers from 1 to 3", ""),
        ([43831.5, 43830], "spreadsheet's days, they are 2019-12-31 to 2020-01-01", ""),
        ([1577836800, 1546300800000], "2019-01-01", "seconds and milliseconds"),
        ([1577836800, 43831], "1970-01-01", "43831"),
        ([311219, 10120], "numbers from", "day and month"),
        (["19/12/31", "20/01/01"], "2031-12-19", "year could be first"),
    ],
)
def test_the_summary_and_warnings_say_how_times_were_taken(caplog, times, summary, warning):
    assert summary in "\n".join(load_ratings(table(times), split="none").origin.summary)
    assert warning in caplog.text if warning else not caplog.text


def test_tables_whose_times_cannot_be_compared(caplog):
    load_ratings(
        table([43831, 43832, 43833]), test=table(["2019-01-01", "2019-01-02"]), split="none"
    )
    assert "cannot be compared" in caplog.text


@pytest.mark.parametrize(
    ("times", "warned"), [(["12.2019", "01.2020"], True), (["12.2019", "1.5"], False)]
)
def test_a_month_and_year_do_not_pass_silently_as_a_fraction(caplog, times, warned):
    load_ratings([("ann", n, n, time) for n, time in enumerate(times)], split="none")
    assert ("12.2019 could be a month and a year" in caplog.text) == warned
