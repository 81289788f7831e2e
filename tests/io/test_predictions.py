import numpy as np
import pytest
from planted import ratings_of

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.predictions import read_predictions

NUMBERS, NAMES = Scale.of_numbers([1, 2, 3]), Scale(("bad", "fair", "good"))
PAIRS = ["7,a", "007,b", "007,a"]  # the reverse of the split's order


@pytest.fixture
def read(tmp_path):
    def read(text, scale=NUMBERS, **options):
        parts = [(1, 1, 0)], [(0, 2, 1)], [(0, 0, 0), (0, 1, 2), (1, 0, 1)]
        splits = (ratings_of(rows, 2) for rows in parts)
        data = Dataset(IdMap(["007", "7"]), IdMap(["a", "b", "c"]), scale, *splits)
        (tmp_path / "p.csv").write_text(text)
        return read_predictions(tmp_path / "p.csv", data, "test", ReadOptions(**options))

    return read


def table(header, *cells):
    rows = [f"{pair},{cell}" for pair, cell in zip(PAIRS, cells, strict=True)]
    return "\n".join([f"user,item,{header}", *rows])


@pytest.mark.parametrize(
    "text",
    [
        table("prediction", 2, 2.5, 1.5),
        table("score", 2, 2.5, 1.5),
        table("score,prediction", "2,2", "3,2.5", "1,1.5"),
        "7\ta\t2\n007\tb\t2.5\n007\ta\t1.5\n",
        "user,item,est\n7.0,a,2\n007,b,2.5\n007,a,1.5\n",
        "Item;User;Predicted rating\na;7;2\nb;007;2,5\n\na;007;1,5\n",
        ',uid,iid,r_ui,est,details\n0,7,a,2,2,{}\n1,007,b,3,2.5,{}\n2,007,a,1,1.5,"{1, 2}"',
    ],
)
def test_files_as_tools_save_them(read, text):
    found = read(text)
    assert found.expected.tolist() == found.score.tolist() == [1.5, 2.5, 2]
    assert found.probabilities is None


def test_four_unnamed_columns_are_not_guessed(read):
    text = "7,a,2,2\n007,b,3,2.5\n007,a,1,1.5\n"
    with pytest.raises(OrdrecError, match="prediction=4"):
        read(text)
    assert read(text, columns="prediction=4").score.tolist() == [1.5, 2.5, 2]


def test_missing_extra_and_repeated_pairs_are_all_named(read):
    with pytest.raises(OrdrecError) as raised:
        read("user,item,prediction\n7,a,2\n7,a,2\n007,b,2\n7,b,2\n07,a,2\n")
    for words in (
        "Missing: 1 (user '007', item 'a')",
        "Repeated: 1 (user '7', item 'a')",
        "Extra: 2 (user '7', item 'b'; user '07', item 'a')",
        "The train split has 1 of the extra pairs",
    ):
        assert words in str(raised.value)


@pytest.mark.parametrize(
    ("header", "good", "bad", "words"),
    [
        ("prediction", 2, "nan", "line 3: the prediction 'nan' is not a number"),
        ("prediction", 2, "-inf", "'-inf' is not a number"),
        ("prediction", 2, "1e200", "'1e200' is not a number within"),
        ("prediction", 2, "", "line 3: the prediction is empty"),
        ("est,p_1,p_2,p_3", "2,0,1,0", "2,-0.1,0.6,0.5", "'-0.1' in p_1 is not a number from 0"),
        ("est,p_1,p_2,p_3", "2,0,1,0", "2,0.2,0.2,0.2", "line 3: the probabilities sum to 0.6,"),
        ("est,p_1,p_2", "2,0,1", "2,0.2,0.2", "no column p_3"),
        ("est,p_0,p_1,p_2", "2,0,1,0", "2,0,1,0", "'p_0' .* names none of the data's levels"),
        ("est,p_1,P_1.0", "2,0,1", "2,0,1", "two columns for the level 1"),
    ],
)
def test_bad_numbers_are_refused(read, header, good, bad, words):
    with pytest.raises(OrdrecError, match=words):
        read(table(header, good, bad, good))


def test_rounded_probabilities_are_rescaled_and_zero_is_named(read, caplog):
    found = read(table("est,P_3,p_2.0,p_1", "2,.33,.33,.33", "2,0,1,0", "2,.2,.3,.5"))
    assert found.probabilities == pytest.approx(np.array([[0.5, 0.3, 0.2], [0, 1, 0], [1 / 3] * 3]))
    assert found.probabilities.min() > 0
    assert "gives 1 true ratings the probability 0" in caplog.text


def test_doubtful_predictions_are_kept_with_a_warning(read, caplog):
    assert read(table("prediction", 2, 9, 0)).expected.tolist() == [0, 9, 2]
    assert "2 predictions in" in caplog.text
    read(table("prediction", 2, 3, 1))
    assert "equals the true rating" in caplog.text


def test_a_scale_of_names_takes_names_or_positions(read):
    assert read(table("est", "Good", "bad", "fair"), NAMES).expected.tolist() == [2, 1, 3]
    assert read(table("est", 2.5, 1, 2), NAMES).expected.tolist() == [2, 1, 2.5]
    found = read(table("est,p_bad,p_good", "good,.25,.75", "bad,.75,.25", "fair,.5,.5"), NAMES)
    assert found.expected == pytest.approx([2, 1.5, 2.5])
    with pytest.raises(OrdrecError, match="'great' is not one of bad, fair, good"):
        read(table("est", "great", "bad", "fair"), NAMES)
