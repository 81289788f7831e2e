"""The search over the choice model's settings."""

import numpy as np
import pytest

from ordrec_cli.rankers.choice.search import _climb
from ordrec_cli.rankers.choice.settings import ChoiceSettings


@pytest.mark.parametrize(
    ("gains", "wanted"),  # each γ's mean score, where a step's standard error is about 1
    [({0.5: 1.5}, 1), ({0.5: 3, 0: 4.5}, 0.5), ({0.5: 3, 0: 6}, 0), ({2: 1.5}, 2), ({2: 0.5}, 1)],
)
def test_a_step_to_less_liking_needs_two_standard_errors(gains, wanted):
    def scores(settings):
        noise = np.tile([10, -10], 50) * (settings.liking in (0.5, 2))
        return gains.get(settings.liking, 0) + noise

    assert _climb(ChoiceSettings(), "liking", scores).liking == wanted
