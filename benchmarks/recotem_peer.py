"""Recotem, trained on the pairs that a model knows, and served from its own environment.

`recotem serve` has one process and logs each request. So uvicorn is given the same app, with as
many workers as ours and as little logging. Like ours, it asks for no key on the loopback address.
"""

import csv
import json
import logging
import os
import secrets
import subprocess
from pathlib import Path

ROUTE = "/v1/recipes/peer:recommend"
ALGORITHMS = ["IALS", "CosineKNN", "RP3beta", "TopPop"]


def train(program: Path, trained, folder: Path) -> dict[str, str]:
    """By Recotem's own search, unless the folder has its result. Gives the server's environment."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (key := folder / "key").exists():
        key.write_text(f"peer:{secrets.token_hex(32)}")
    environment = {"RECOTEM_SIGNING_KEYS": key.read_text(), "PEER_RECIPES": str(folder)}
    pairs, artifact = folder / "pairs.csv", folder / "peer.recotem"

    def run(*words: object) -> str:
        command = [program, *words]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr[-2000:])
        return done.stdout

    if not artifact.exists():
        known = trained.histories.joined(trained.histories.splits)
        with pairs.open("w", newline="", encoding="utf-8") as file:
            rows = zip(
                trained.users.array[known.users], trained.items.array[known.items], strict=True
            )
            csv.writer(file).writerows([("user", "item"), *rows])
        recipe = {
            "name": "peer",
            "source": {"type": "csv", "path": str(pairs), "dtype": {"user": "str", "item": "str"}},
            "schema": {"user_column": "user", "item_column": "item"},
            "training": {"algorithms": ALGORITHMS},
            "output": {"path": str(artifact), "versioning": "always_overwrite"},
        }
        (folder / "peer.yaml").write_text(json.dumps(recipe))
        run("train", folder / "peer.yaml")
    printed = run("inspect", artifact)
    about = json.loads(printed[printed.index("{") :])
    print(f"Recotem {about['recotem_version']} chose {about['best_class']}: {about['data_stats']}")
    return environment


def request(body: dict) -> tuple[str, dict]:
    """Recotem's route and body for one of ours."""
    if "user" in body:
        return ROUTE, {"user_id": body["user"], "limit": 10}
    seeds = [step["item"] for step in body.get("history", [body])]
    return f"{ROUTE}-related", {"seed_items": seeds, "limit": 10}


def app():
    import structlog
    from recotem.config import ServeConfig
    from recotem.serving.app import create_app

    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    config = ServeConfig.from_env()
    config.recipes_dir = os.environ["PEER_RECIPES"]
    return create_app(config)
