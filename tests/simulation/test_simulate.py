import json
from pathlib import Path

import numpy as np
import pytest
from planted import labelled_rows

from ordrec_cli.errors import OrdrecError
from ordrec_cli.simulation import planted, simulate_dataset, write_simulation
from ordrec_cli.simulation.profiles import scaled_profile
from ordrec_cli.simulation.tails import user_counts


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(planted, "BLOCK_RATINGS", 10_000)


def movie_lines(path):
    for line in path.read_text().splitlines():
        if line.endswith(":"):
            movie = line[:-1]
        else:
            yield movie, *line.split(",")


def user_lines(path):
    lines = iter(path.read_text().splitlines())
    for heading in lines:
        user, count = heading.split("|")
        for _ in range(int(count)):
            yield user, *next(lines).split("\t")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.slow
def test_netflix_files_hold_the_dataset(tmp_path, small_blocks):
    write_simulation("netflix", tmp_path, 0.0004, seed=3)
    data = simulate_dataset("netflix", 0.0004, seed=3)
    known = [line for path in tmp_path.glob("training_set/mv_*.txt") for line in movie_lines(path)]
    probe = set(movie_lines(tmp_path / "probe.txt"))
    assert sorted((u, m, int(r)) for m, u, r, _ in known if (m, u) not in probe) == labelled_rows(
        data, data.train
    )
    assert sorted((u, m, int(r)) for m, u, r, _ in known if (m, u) in probe) == labelled_rows(
        data, data.validation
    )
    hidden = zip(
        movie_lines(tmp_path / "qualifying.txt"), movie_lines(tmp_path / "judging.txt"), strict=True
    )
    assert sorted((u, m, int(r)) for (m, u, _), (_, r, _) in hidden) == labelled_rows(
        data, data.test
    )
    assert all("1999-11-11" <= date <= "2005-12-31" for *_, date in known)


@pytest.mark.slow
def test_ymusic_files_hold_the_dataset_in_order_of_time(tmp_path, small_blocks):
    write_simulation("ymusic2", tmp_path, 0.0002)
    data = simulate_dataset("ymusic2", 0.0002)
    latest, scores = {}, []
    for name, split in data.splits.items():
        lines = list(user_lines(tmp_path / f"{name}Idx1.txt"))
        assert sorted((u, i, (int(s) + 5) // 10) for u, i, s, _, _ in lines) == labelled_rows(
            data, split
        )
        for user, _, score, day, time in lines:
            assert (int(day), time) > latest.get(user, (-1, ""))
            latest[user] = int(day), time
            scores.append(int(score))
    assert (min(scores), max(scores)) == (0, 100)
    assert 0.9 < np.mean(np.array(scores) % 10 == 0) < 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "table_1", "median"),
    [
        ("netflix", [480189, 17770, 99072112, 1408395, 2817131], 96),
        ("ymusic1", [500269, 445440, 123318314, 2001076, 3001614], 60),
        ("ymusic2", [1000990, 624961, 252800275, 4003960, 6005940], 60),
    ],
)
def test_full_scale_has_the_papers_sizes(name, table_1, median):
    profile = scaled_profile(name, 1)
    counts = user_counts(profile, np.random.default_rng(0))
    assert [len(counts), profile.size.items, *counts.sum(axis=0)] == table_1
    assert np.median(counts[:, 0]) == pytest.approx(median, abs=3)


@pytest.mark.parametrize("name", ["netflix", "ymusic1"])
@pytest.mark.parametrize("scale", [1e-9, 0.001])
def test_everyone_appears_and_no_pair_repeats(name, scale):
    data = simulate_dataset(name, scale)
    assert data.origin.simulated
    assert data.train.counts.min() >= 1
    assert data.train.item_counts(len(data.items)).min() >= 1
    pairs = np.concatenate([s.users * len(data.items) + s.items for s in data.splits.values()])
    assert np.diff(np.sort(pairs)).min() > 0


def test_netflix_shape():
    data = simulate_dataset("netflix", 0.01, items=17770)
    shares = data.train.level_counts(5) / len(data.train)
    assert shares == pytest.approx([0.046, 0.101, 0.287, 0.336, 0.230], abs=0.03)
    popularity = data.train.item_counts(17770) / len(data.users)
    assert 0.4 < popularity.max() < 0.6
    assert 0.0007 < np.median(popularity) < 0.0015


def test_ymusic_shape():
    data = simulate_dataset("ymusic2", 0.004)
    assert (len(data.users), len(data.items)) == (4004, 39526)
    assert set(np.argsort(data.train.level_counts(11))[-2:]) == {0, 9}
    assert data.train.counts.min() == 10
    assert (set(data.validation.counts), set(data.test.counts)) == ({4}, {6})


@pytest.mark.parametrize(("name", "rmse"), [("netflix", 0.8), ("ymusic2", 2.3)])
def test_command_reports_the_planted_error(ordrec, name, rmse):
    printed = ordrec.json("simulate", name, "-o", "out", "--scale", 0.003)
    assert printed == {"output": "out", **json.loads(Path("out/SIMULATED.json").read_text())}
    assert printed["planted"]["test"]["rmse"] == pytest.approx(rmse, rel=0.06)


def test_planted_losses_by_hand():
    one = np.zeros(1)
    part = planted.Part(np.array([0, 1]), one, np.array([2]), one, scores=one)
    # The levels have probabilities 1/4, 1/2 and 1/4, so the expected level is 1.
    assert planted.planted_losses(part, np.log([[1 / 3, 3]])) == pytest.approx([1, np.log(4)])


@pytest.mark.slow
def test_the_seed_decides_and_an_earlier_simulation_goes_whole(tmp_path):
    write_simulation("netflix", tmp_path / "used", 0.001)
    write_simulation("netflix", tmp_path / "used", 0.0001)
    write_simulation("netflix", tmp_path / "new", 0.0001)
    assert contents(tmp_path / "used") == contents(tmp_path / "new")
    assert len({simulate_dataset("ymusic1", 0.0001, seed).fingerprint for seed in (0, 1)}) == 2


@pytest.mark.parametrize("simulated_before", [False, True])
@pytest.mark.parametrize("name", ["trainIdx1.txt", "notes.txt", "SIMULATED.json"])
def test_foreign_files_are_refused(ordrec, tmp_path, name, simulated_before):
    if simulated_before:
        write_simulation("ymusic1", tmp_path, 0.0001)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert "new or empty" in ordrec.error("simulate", "ymusic1", "-o", ".", "--scale", 0.0001)
    assert contents(tmp_path) == before


def test_an_interrupted_run_leaves_nothing_that_looks_complete(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_simulation("ymusic1", tmp_path, 0.0001, update=interrupt)
    assert not contents(tmp_path)
    write_simulation("ymusic1", tmp_path, 0.0001)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_simulation("netflix", tmp_path, 0.0001, update=interrupt)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("scale", [0, -1, 1.5, float("nan")])
def test_bad_scale(scale):
    with pytest.raises(OrdrecError, match="above 0 and at most 1"):
        simulate_dataset("netflix", scale)
