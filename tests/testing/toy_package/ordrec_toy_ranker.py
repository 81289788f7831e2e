"""A small ranker from another package: the items that are often rated with the user's own."""

import numpy as np

from ordrec_cli.rankers import Ranker


class Together(Ranker):
    title = "Rated together"

    @classmethod
    def learn(cls, settings, data):
        counts = (data.matrix.T @ data.matrix).toarray()
        lengths = np.sqrt(np.maximum(counts.diagonal(), 1))
        return {"cosines": counts / np.outer(lengths, lengths)}

    def scores(self, users):
        return users.matrix @ self.parameters["cosines"]
