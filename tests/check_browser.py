"""For `make test-browser`: the HTML report in a real browser. It leaves a screenshot of each case.

The file's name keeps it out of `make test`, which needs no browser.
"""

import os
import shutil
from dataclasses import replace

import pytest
from made_results import SEARCH, awkward_study, make_results
from playwright.sync_api import sync_playwright

from ordrec_cli.report.folder import write_report

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
NARROW, WIDE = 375, 1400
REPORTS = {
    "plain": lambda: [replace(make_results(), searches={"ordrec": SEARCH})],
    "awkward": awkward_study,
}


@pytest.fixture(scope="module")
def browser():
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else PROGRAMS
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.fail(f"Found no {' or '.join(names)}. Install Chromium, or set CHROMIUM=PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module", params=REPORTS)
def report(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    write_report(REPORTS[request.param](), folder, "ordrec reproduce " + "long/path" * 30)
    return folder / "report.html"


def faults(browser, path, width):
    """All that is wrong with the page, once every part of it is unfolded."""
    found = []

    def requested(request):
        if request.url != path.as_uri() and not request.url.startswith("data:"):
            found.append(f"request: {request.url}")

    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("request", requested)
        page.on("console", lambda message: found.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: found.append(f"script: {error}"))
        page.goto(path.as_uri())
        page.screenshot(path=path.with_name(f"{width}.png"), full_page=True)
        for summary in page.locator("summary").all():
            summary.click()
        if page.locator("html").evaluate("root => root.scrollWidth > root.clientWidth"):
            found.append("overflow: the page scrolls sideways")
        broken = "images => images.filter(one => !one.naturalWidth).map(one => one.alt)"
        found += [f"image: {alt}" for alt in page.locator("img").evaluate_all(broken)]
        lost = "links => links.map(one => one.hash).filter(id => !document.querySelector(id))"
        found += [f"link: {target}" for target in page.locator("a").evaluate_all(lost)]
    return found


@pytest.mark.parametrize("width", [NARROW, WIDE])
def test_the_report_loads_alone_and_fits(browser, report, width):
    assert "<img" in report.read_text("utf-8")
    assert faults(browser, report, width) == []


def test_each_kind_of_fault_is_noticed(browser, tmp_path):
    (path := tmp_path / "faulty.html").write_text(
        '<!DOCTYPE html><img src="absent.png"><script>absent()</script><a href="#absent">a</a>'
        '<div style="width: 500px">wide</div>'
    )
    kinds = {fault.partition(":")[0] for fault in faults(browser, path, NARROW)}
    assert kinds == {"request", "console", "script", "overflow", "image", "link"}
