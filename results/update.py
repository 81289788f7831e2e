"""`make results`: test the shipped experiments, and rewrite results/.

    python results/update.py [movietweetings=PATH] [jester=PATH] [coat=PATH] [tune=yes]

MovieLens-small and InstEval are run too, unless only Coat is named. An interrupted run resumes.
With `tune`, the rates and penalties in the four configs are first searched for and rewritten.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from ordrec_cli.models import resolve_settings
from ordrec_cli.system.access import without_folders

ROOT = Path(__file__).resolve().parent.parent
HEADING = "# From here on, `make results` writes what it found on validation.\n"
# Without Bayesian OrdRec, so that the paired tests are among the paper's own models.
PAPER_ROWS = "biases,svdpp,rbm,multimf,ordrec"


def reproduce(experiment: str, name: str, data: str, *options: str) -> dict:
    """Run one experiment, and copy its tables to results/NAME.md."""
    out = Path("out/results", name)
    words = [
        "reproduce",
        experiment,
        *["--data", data] * bool(data),
        *options,
        "--out",
        str(out),
    ]
    subprocess.run([sys.executable, "-m", "ordrec_cli", *words], check=True, cwd=ROOT)
    tables = (ROOT / out / "tables.md").read_text(encoding="utf-8")
    tables = tables.replace(shlex.quote(without_folders(data)), "PATH") if data else tables
    (ROOT / "results" / f"{name}.md").write_text(tables, encoding="utf-8")
    (found,) = json.loads((ROOT / out / "results.json").read_bytes())["experiments"].values()
    return found


def adopt(name: str, found: dict) -> None:
    """Put the tuned rates and penalties in the shipped config."""
    lines = ["tuned: true", "models:"]
    for row in dict.fromkeys(cell["row"] for cell in found["cells"]):
        lines.append(f"  {row}:")
        if search := found["searches"].get(row):
            for kind, step in resolve_settings(search["settings"]).rates.items():
                text = yaml.safe_dump(step.model_dump(), default_flow_style=True, sort_keys=False)
                lines.append(f"    {kind}: {text.strip()}")
    path = ROOT / "configs" / f"{name}.yaml"
    own = path.read_text(encoding="utf-8").partition(HEADING)[0]
    lines.append("  bayes-ordrec: {use: none}\n")  # like the others, from the ratings alone
    path.write_text(own + HEADING + "\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    given = dict(word.split("=", 1) for word in sys.argv[1:])
    tune = given.pop("tune", "")
    if coat := given.pop("coat", ""):
        reproduce("coat", "coat", coat, "--tune")
        if not given:
            sys.exit()
    for name, data in ({"movielens-small": "", "insteval": ""} | given).items():
        if tune:
            adopt(name, reproduce(name, name, data, "--models", PAPER_ROWS, "--tune"))
        reproduce(name, name, data, "--models", PAPER_ROWS)
    for name in ("movielens-small", "insteval"):
        reproduce(f"results/thresholds-{name}.yaml", f"thresholds-{name}", "", "--tune")
