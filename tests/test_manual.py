"""The manual's commands and examples run, its links lead somewhere, and its reference is current.

Blocks marked `sh`, `python` or `yaml` are run. Those that install something, need other data or
take long are marked `bash`, which looks the same to a reader. The blocks of the last release's
manual run too, since programs that followed it must keep working.
"""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from shop import shop_rows

from ordrec_cli.experiment.config import SearchConfig

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED = sorted(ROOT.glob("tests/fixtures/manual-*/*.md"))


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("tests/fixtures/")


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def pages_with(language):
    # That page describes the inside of the product, and its examples are not a user's steps.
    pages = [page for page in PAGES + RELEASED if page.name != "architecture.md"]
    found = [page for page in pages if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=name_of)


@pytest.fixture
def readers_files(ordrec, table):
    """The files that the manual supposes its reader to have."""
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    rows = [(user, item, int(rating)) for user, item, rating in rows]
    numbered = list(enumerate(rows))
    actions = ["view", "view", "cart", "cart", "buy"]
    tables = {
        "train.csv": ("user,item,rating", [row for n, row in numbered if n % 10]),
        "test.csv": ("user,item,rating", rows[::10]),
        "sample.csv": ("user,item,rating", [(u, rows[-n][1], r) for n, (u, _, r) in numbered[::9]]),
        "grades.csv": ("student,course,grade", [(u, i, "FDCBA"[r - 1]) for u, i, r in rows]),
        "log.csv": ("user,item,action", [(u, i, actions[r - 1]) for u, i, r in rows]),
        "views.csv": (
            "user,item,rating,time,age,year,device",
            [(u, i, r, n * 37 % 1000, len(u), 1990 + len(i), "tv") for n, (u, i, r) in numbered],
        ),
        "events.csv": ("user,item,action,time", shop_rows()),
        "today.csv": ("user,item,action,time", shop_rows(users=3, seed=1)),
        "visit.txt": ("i7", [("i8",)]),
        "films.csv": ("item,title,year,genres", [("i2", "Alien (1979)", 1979, "Horror|Sci-Fi")]),
        "people.csv": ("user,age", [("u1", 34)]),
        "scores.csv": (
            "user,item,score,rating",
            [(u, i, r + n % 3 - 1, r) for n, (u, i, r) in numbered[::5]],
        ),
        "new-scores.csv": ("user,item,score", [("u1", "i2", 3.5)]),
        "pairs.csv": ("user,item", [("u1", "i2")]),
        "new-users.csv": ("user,item,rating", [("ann", "i2", 5)]),
    }
    for name, (header, body) in tables.items():
        Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in body)]))
    Path("mine.yaml").write_text("data: {path: ratings.h5}\n")


@pytest.mark.slow
@pages_with("sh")
def test_the_commands_run(ordrec, readers_files, no_figures, page):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "ordrec"
        if words[0] == "tune":  # starting workers would take longer than the search
            words += ["--workers", "1"]
        printed = ordrec(*words).stdout
        assert Path(words[words.index("-o") + 1]).exists() if "-o" in words else printed


@pytest.mark.slow
@pages_with("python")
def test_the_python_examples_run(ordrec, readers_files, page, capsys):
    if page.name == "files.md":
        ordrec("train", "ratings.csv", "--epochs", 1, "--choice", "none")
    examples = "".join(blocks(page, "python"))
    exec(examples, {})
    assert ("'rmse'" in capsys.readouterr().out) == ("print(model.evaluate(" in examples)


@pytest.mark.slow
@pages_with("yaml")
def test_the_configs_are_accepted(ordrec, table, readers_files, page):
    ordrec("convert", table, "-o", "ratings.h5")
    shutil.copy("ratings.h5", "films.h5")
    shutil.copy(table, "shop.csv")
    for config in map(yaml.safe_load, blocks(page, "yaml")):
        if "model" in config:
            command = ["train", "ratings.h5", "--epochs", 1, "--choice", "none", "--config"]
        elif config.keys() <= SearchConfig.model_fields.keys():
            command = ["tune", "ratings.h5", "--dry-run", "--search"]
        else:  # an experiment, or some keys of one
            config = config if "datasets" in config else {"data": {"path": "ratings.h5"}} | config
            command = ["reproduce", "--write-parts", "parts"]
        Path("example.yaml").write_text(yaml.safe_dump(config))
        assert ordrec(*command, "example.yaml").output
        shutil.rmtree("parts", ignore_errors=True)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for name, heading in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = (page.parent / name if name else page).read_text(encoding="utf-8")
        titles = re.findall(r"^#+ (.*)", target.lower(), re.MULTILINE)
        assert heading in ["", *(re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles)]


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / "docs/make_reference.py"))


def test_the_reference_is_what_the_code_gives(reference):
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](), "Run `make docs`."


def test_every_model_setting_is_explained(reference):
    explained = "".join(
        page.read_text(encoding="utf-8") for page in PAGES if page != reference["PAGE"]
    )
    keys = re.findall(r"`(\w+)=", "".join(reference["settings"]()))
    assert keys
    assert not [key for key in keys if not re.search(rf"`(--)?{key}\b", explained)]
