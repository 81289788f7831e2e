import numpy as np
import pytest
from planted import scale_of

import ordrec_cli
from ordrec_cli.serving.columns import interval_columns


@pytest.mark.parametrize(
    ("probabilities", "interval", "ends"),
    [
        ([0.1, 0.2, 0.4, 0.2, 0.1], 0.8, (2, 4)),
        ([0.11, 0.2, 0.4, 0.2, 0.09], 0.8, (1, 4)),
        ([0, 0, 0, 0.05, 0.95], 0.8, (5, 5)),
        ([0.5, 0, 0, 0, 0.5], 0.1, (1, 5)),
        ([0.2] * 5, 0.01, (3, 3)),
    ],
)
def test_each_tail_is_at_most_half_of_the_rest(probabilities, interval, ends):
    for numeric, wanted in ((True, ends), (False, tuple(f"grade{end}" for end in ends))):
        found = interval_columns(np.array([probabilities]), scale_of(5, numeric), interval)
        assert (found["lower"][0], found["upper"][0]) == wanted


def test_the_new_columns_are_on_the_right(ordrec, data, table):
    model = ordrec_cli.fit(data, factors=2, choice="none", threads=1)
    model.save("model.h5")
    plain = ordrec("predict", "model.h5", table).stdout.splitlines()
    more = ordrec("predict", "model.h5", table, "--at-least", "4.0", "--interval", "0.8").stdout
    assert [line.rsplit(",", 3)[0] for line in more.splitlines()] == plain
    assert more.splitlines()[0].endswith("known,at_least_4,lower,upper")
    assert "--at-least 6" in ordrec.error("predict", "model.h5", table, "--at-least", "6")

    pairs = data.users.array[data.test.users], data.items.array[data.test.items]
    found, ratings = model.predict_columns(*pairs, at_least=4, interval=0.8), data.test.levels + 1
    assert found["at_least_4"] == pytest.approx(found["p_4"] + found["p_5"])
    assert np.mean((found["lower"] <= ratings) & (ratings <= found["upper"])) > 0.8
    for bad in (80, 0, float("nan"), "0.8"):
        with pytest.raises(ordrec_cli.OrdrecError, match="between 0 and 1"):
            model.predict_columns(*pairs, interval=bad)


@pytest.mark.slow
def test_a_score_needs_calibrating_first(ordrec, data, table):
    ordrec_cli.fit(data, "svdpp", epochs=1, choice="none").save("model.h5")
    assert "--interval needs prob" in ordrec.error("predict", "model.h5", table, "--interval", 0.8)
    ordrec_cli.calibrate([(n % 4, n, n % 3 + n % 7 / 8, 1 + n % 3) for n in range(120)]).save(
        "c.h5"
    )
    table.write_text("user,item,score\n0,1,9\n")
    assert ordrec("predict", "c.h5", table, "--interval", 0.5).stdout.endswith("true,3.0,3.0\n")
