"""The manual's commands and examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_run(ordrec, table, page):
    Path("pairs.csv").write_text("user,item\nu1,i2\n")
    Path("new-users.csv").write_text("user,item,rating\nann,i2,5\n")
    commands = [
        shlex.split(line, comments=True) for line in "".join(blocks(page, "sh")).splitlines()
    ]
    commands = [words[1:] for words in commands if words[0] == "ordrec"]
    assert len(commands) >= 3
    for words in commands:
        printed = ordrec(*words).stdout
        assert Path(words[words.index("-o") + 1]).exists() if "-o" in words else printed


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_example_runs(ordrec, table, page, capsys):
    (example,) = blocks(page, "python")
    exec(example, {})
    assert "'rmse'" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, heading in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = (page.parent / name if name else page).read_text(encoding="utf-8")
        titles = re.findall(r"^#+ (.*)", target.lower(), re.MULTILINE)
        assert heading in ["", *(re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles)]
