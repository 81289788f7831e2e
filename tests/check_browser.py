"""For `make test-browser`: the report and the server's page in a real browser, with screenshots.

The file's name keeps it out of `make test`, which needs no browser.
"""

import os
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest
from made_results import SEARCH, awkward_study, make_results
from playwright.sync_api import expect, sync_playwright
from servers import KEY, MARKUP, running, train_films, train_log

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


@contextmanager
def servers_page(browser, server, width, **options):
    """Afterwards it must fit, with no error, no markup from the data and no request elsewhere."""
    found = []
    with browser.new_context(viewport={"width": width, "height": 800}, **options) as context:
        page = context.new_page()
        page.on("request", lambda one: one.url.startswith(server.url) or found.append(one.url))
        page.on("console", lambda message: found.append(message.text))
        page.on("pageerror", lambda error: found.append(error))
        page.goto(server.url)
        expect(page.locator("#list li")).to_have_count(10)
        yield page
        expect(page.locator("#error")).to_be_hidden()
        assert not page.locator("html").evaluate("root => root.scrollWidth > root.clientWidth")
        assert (found, page.locator("img").count()) == ([], 0)


def titles(server, **body):
    return [row.get("title", row["item"]) for row in server.ask("recommend", **body)["items"]]


@pytest.mark.parametrize("width", [NARROW, WIDE])
def test_a_click_on_the_servers_page_changes_the_list(browser, tmp_path, width):
    model = train_films(tmp_path / "model.h5")
    with running(model) as server, servers_page(browser, server, width) as page:
        shown = page.locator("#list .title")
        page.get_by_role("searchbox").fill("number 55")
        page.locator("#items").get_by_text(f"{MARKUP}The film number 55").click()
        expect(shown).to_have_text(titles(server, history=[{"item": "i55", "level": 5}]))

        page.get_by_role("searchbox").fill("<img")
        page.locator("#users").get_by_text(MARKUP, exact=True).click()
        expect(shown).to_have_text(before := titles(server, user=MARKUP))
        expect(page.locator("#own .level")).to_have_count(5)
        expect(page.locator("#list .reasons").first).to_contain_text("Why: ")
        page.locator("#list li").first.get_by_role("button", name="4").click()
        expect(shown.first).not_to_have_text(before[0])
        expect(shown).to_have_text(titles(server, user=MARKUP))
        page.screenshot(path=tmp_path / f"{width}.png", full_page=True)


def test_the_servers_page_works_with_a_key_and_for_a_log_without_levels(browser, tmp_path):
    (key := tmp_path / "key").write_text(KEY)
    login = {"username": "", "password": KEY}
    with (
        running(train_log(tmp_path / "model.h5"), "--key-file", key) as server,
        servers_page(browser, server, NARROW, http_credentials=login) as page,
    ):
        server.headers["authorization"] = f"Bearer {KEY}"
        before = titles(server, user="ann")
        page.get_by_role("searchbox").fill("ann")
        page.get_by_role("button", name="New user ann").click()
        expect(page.locator("#heading")).to_have_text("For user ann")
        page.get_by_role("button", name="Choose").first.click()
        expect(page.locator("#clicks li")).to_have_text(before[:1])
        expect(page.locator("#list .title")).to_have_text(after := titles(server, user="ann"))
        assert after != before
        page.screenshot(path=tmp_path / f"{NARROW}.png", full_page=True)
