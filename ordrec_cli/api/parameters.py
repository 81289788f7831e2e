"""What a model has learned, in Python: factors, thresholds and users' scales."""

from typing import Any

import numpy as np

from ordrec_cli.api.arguments import as_ids
from ordrec_cli.api.lists import ListMaker
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import abridged
from ordrec_cli.errors import OrdrecError
from ordrec_cli.models.none import NoRatings
from ordrec_cli.models.protocols import HasFactors, HasThresholds, level_probabilities


class ParameterReader(ListMaker):
    """The part of `Recommender` that shows its parameters. Every array is a copy."""

    def user_factors(self) -> tuple[Array, Array]:
        """The users' vectors, with the implicit feedback in them.

        Returns
        -------
        ids : ndarray of str
        factors : ndarray of shape (users, factors)
            Its product with an item's factors is the factors' part of the pair's score.
        """
        factors = self._factors()[0]
        return self.trained.users.array[: len(factors)].copy(), factors

    def item_factors(self) -> tuple[Array, Array]:
        """The items' vectors.

        Returns
        -------
        ids : ndarray of str
        factors : ndarray of shape (items, factors)
            In MultiMF and the RBM, which score each level, the shape is (items, levels, factors).
        """
        factors = self._factors()[1]
        return self.trained.items.array[: len(factors)].copy(), factors

    def thresholds(self) -> tuple[Array, Array]:
        """Each user's thresholds between the levels, in OrdRec and Bayesian OrdRec.

        They are measured from the user's score for the average item, so the user's bias is in
        them, and users can be compared. Higher thresholds mean lower ratings.

        Returns
        -------
        ids : ndarray of str
        thresholds : ndarray of shape (users, levels − 1)
        """
        found = self._ordinal_model().user_thresholds(self.trained.item_support)
        return self.trained.users.array[: len(found)].copy(), found

    def user_scale(self, user: str | int) -> dict[str, Any]:
        """One user's scale beside the typical one, as `ordrec info` shows it for a user.

        Parameters
        ----------
        user : id

        Returns
        -------
        dict
            ``user``, the number of ``ratings`` that the scale was learned from, and the ``levels``.
            The user's ``thresholds``, and the ``shares`` of the levels that they would give an
            average item. ``typical_thresholds``, which are the medians over the model's ``users``
            with ratings, and the ``typical_shares`` that those give.

        Examples
        --------
        >>> model = ordrec_cli.fit(ordrec_cli.load_ratings("ratings.csv"), factors=8)
        >>> scale = model.user_scale("u1")
        >>> len(scale["thresholds"]), round(sum(scale["shares"]), 6)
        (4, 1.0)
        """
        trained, thresholds = self.trained, self.thresholds()[1]
        (name,) = as_ids([user], "user")
        number, support = trained.users.find([name])[0], trained.user_support[: len(thresholds)]
        if not 0 <= number < len(thresholds):
            raise OrdrecError(
                f"The model has learned no scale for the user {name!r}. Its users are "
                f"{abridged(trained.users.ids)}."
            )
        others = thresholds[support > 0] if support.any() else thresholds
        own, typical = thresholds[number], np.median(others, axis=0)
        return {
            "user": name,
            "ratings": int(support[number]),
            "levels": list(trained.scale.values or trained.scale.labels),
            "thresholds": own.tolist(),
            "shares": level_probabilities(self._ordinal_model(), own).tolist(),
            "typical_thresholds": typical.tolist(),
            "typical_shares": level_probabilities(self._ordinal_model(), typical).tolist(),
            "users": len(others),
        }

    def _ordinal_model(self) -> HasThresholds:
        model = self.trained.model
        if isinstance(model, NoRatings):
            raise model.refusal("show a user's scale")
        if not isinstance(model, HasThresholds):
            raise OrdrecError(
                f"{model.title} has no thresholds, so it learns no scale for a user. The models "
                "ordrec and bayes-ordrec do."
            )
        return model

    def _factors(self) -> tuple[Array, Array]:
        model = self.trained.model
        if isinstance(model, NoRatings):
            raise model.refusal("give factors")
        found = model.all_factors() if isinstance(model, HasFactors) else None
        if found is None or not found[0].shape[1]:
            raise OrdrecError(f"This model ({model.title}) has no factors.")
        return found
