"""What the blend learns from logs in which one thing matters, and what a file of it must hold."""

import shutil

import h5py
import numpy as np
import pytest

import ordrec_cli

USERS, START = 400, 1_600_000_000


def fitted(histories, items=None):
    """Each history is a list of items, or of (item, action), an hour apart."""
    rows = [
        (user, START + 3600 * step, *np.atleast_1d(event))
        for user, history in enumerate(histories)
        for step, event in enumerate(history)
    ]
    columns = zip(("user", "timestamp", "item", "action"), zip(*rows, strict=True), strict=False)
    data = ordrec_cli.load_ratings({name: list(one) for name, one in columns}, items=items)
    return ordrec_cli.fit(data, threads=1)


def lists(model, top, **options):
    found = model.recommend(range(USERS), top, **options)
    return found["item"].astype(int).reshape(USERS, top)


def uses(model):
    return set(model.trained.ranker.facts(model.trained.scale)["uses"])


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1])
def test_it_learns_which_item_comes_next(step):
    """Users walk round a ring, so the items before a walk go with it as much as those after it."""
    firsts = np.random.default_rng(0).integers(50, size=(USERS, 1))
    walks = (firsts + step * np.arange(7)) % 50
    model = fitted(walks[:, :-1])
    assert np.mean(lists(model, 1)[:, 0] == walks[:, -1]) > 0.95
    assert uses(model) == {"popularity", "neighbours", "order"}
    assert model.fold_in_user([30, 7]).recommend(top=1)["item"].tolist() == [str(7 + step)]
    assert model.fold_in_user([7, 30]).recommend(top=1)["item"].tolist() == [str(30 + step)]


@pytest.mark.slow
def test_it_learns_that_users_come_back_to_their_own_items():
    random = np.random.default_rng(0)
    staples = np.array([random.permutation(80)[:2] for _ in range(USERS)])
    usual = np.take_along_axis(staples, random.integers(2, size=(USERS, 12)), 1)
    others = random.integers(80, size=usual.shape)
    model = fitted(np.hstack([staples, np.where(random.random(usual.shape) < 0.7, usual, others)]))
    assert np.mean(np.sort(lists(model, 2)) == np.sort(staples)) > 0.9
    assert set(model.recommend(0, 2, explain=True)["because_1"]) == {"bought before"}
    assert not (lists(model, 5, leave_out="rated")[:, :, None] == staples[:, None]).any()


@pytest.mark.slow
def test_it_learns_that_an_action_speaks_against_an_item():
    """Users buy what they viewed, but not if they also put it in the cart and took it out."""
    random, histories = np.random.default_rng(0), []
    picks = np.array([random.permutation(80)[:8] for _ in range(USERS)])
    for row in picks:
        history = []
        for kept, dropped in row.reshape(-1, 2):
            looks = [(kept, "view"), (dropped, "view"), (dropped, "remove")]
            history += [*(looks[n] for n in random.permutation(3)), (kept, "buy")]
        histories.append(history[: -1 if len(histories) < USERS // 2 else None])
    model, waiting = fitted(histories), slice(USERS // 2)
    assert np.mean(lists(model, 1)[waiting, 0] == picks[waiting, -2]) > 0.9
    for kept, dropped in [(1, 2), (2, 1)]:
        visit = model.fold_in_user([(kept, "view"), (dropped, "view"), (dropped, "remove")])
        assert visit.recommend(top=1)["item"].tolist() == [str(kept)]


@pytest.mark.slow
def test_it_prefers_what_is_popular_now_to_what_once_was():
    """Item 100 has twice the users of item 101, but they all came in the first hours."""
    random = np.random.default_rng(0)
    histories = np.array([random.permutation(100)[:10] for _ in range(USERS)])
    for item, share, hours in [(100, 0.6, (0, 4)), (101, 0.3, (6, 10))]:
        users = np.flatnonzero(random.random(USERS) < share)
        histories[users, random.integers(*hours, len(users))] = item
    model = fitted(histories)
    stranger = model.recommend("nobody", 1, explain=True)
    assert (stranger["item"][0], stranger["because_1"][0]) == ("101", "popular now")
    assert np.mean(lists(model, 1)[histories.max(axis=1) < 100] == 101) > 0.9


@pytest.mark.slow
def test_it_learns_from_attributes_where_items_are_too_rare_for_links():
    random = np.random.default_rng(0)
    histories = [user % 8 + 8 * random.permutation(150)[:5] for user in range(USERS)]
    brands = {"item": range(1200), "brand": [f"brand {n % 8}" for n in range(1200)]}
    plain, described = fitted(histories), fitted(histories, brands)
    without, with_them = (
        np.mean(lists(one, 40) % 8 == np.arange(USERS)[:, None] % 8) for one in (plain, described)
    )
    assert without < 0.8 < 0.95 < with_them
    assert uses(described) - uses(plain) == {"attributes"}


def test_items_that_always_come_together_are_the_most_alike():
    random = np.random.default_rng(0)
    model = fitted([(2 * random.permutation(20)[:4, None] + [0, 1]).ravel() for _ in range(USERS)])
    assert model.similar(range(40), 1)["similar_item"].astype(int).tolist() == [
        n ^ 1 for n in range(40)
    ]
    vectors = model.trained.ranker.item_vectors()[model.trained.items.numbers(["0", "1"])]
    assert vectors[0] @ vectors[1] > 0.6 * vectors[0] @ vectors[0]


def test_the_reasons_are_the_own_items_that_go_with_the_listed_one():
    random = np.random.default_rng(0)
    model = fitted([user % 4 + 4 * random.permutation(15)[:6] for user in range(USERS)])
    found = model.fold_in_user([0, 1, 4, 5]).recommend(top=20, explain=True)
    for item, *reasons in zip(found["item"], found["because_1"], found["because_2"], strict=True):
        assert {int(one) for one in reasons} == {int(item) % 4, int(item) % 4 + 4}
    wider = model.with_items({"item": ["0", "unsold"], "brand": ["old", "new"]})
    assert wider.recommend(0, candidates="unsold", explain=True)["because_1"].tolist() == [""]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("blend") / "model.h5"
    fitted(np.random.default_rng(0).integers(20, size=(40, 6))).save(path)
    assert "linear" in ordrec_cli.load(path).trained.ranker.parameters
    return path


def assert_refused(saved, name, damage, group="choice"):
    """`damage` gives the array to store in place of this one, or None."""
    path = shutil.copy(saved, saved.with_name("damaged.h5"))
    with h5py.File(path, "r+") as file:
        if (array := damage(file[group]["items"].pop(name)[()])) is not None:
            file[group]["items"][name] = array
    with pytest.raises(ordrec_cli.OrdrecError, match="damaged or incomplete"):
        ordrec_cli.load(path)


@pytest.mark.parametrize("group", ["choice", "fitted_choice"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("neighbours", 20),
        ("neighbours", -2),
        ("links", 0x7FC0),  # not a number
        ("links", 0xBF80),  # −1
        ("popularity", -1),
        ("eigenvalues", -30),
        ("embedding", np.nan),
    ],
)
def test_a_file_with_a_value_out_of_range_is_refused(saved, group, name, value):
    def damage(array):
        array.flat[0] = value
        return array

    assert_refused(saved, name, damage, group)


DAMAGES = {
    "missing": lambda array: None,
    "shorter": lambda array: array[:-1],
    "another axis": lambda array: array[..., None],
    "no axis": lambda array: array.sum(dtype=array.dtype),
    "another type": lambda array: array.astype(np.int8),
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_file_needs_every_array_in_its_shape_and_type(saved, damage):
    for name in ordrec_cli.load(saved).trained.ranker.parameters:
        assert_refused(saved, name, DAMAGES[damage])
