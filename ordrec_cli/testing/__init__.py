"""The contract suite: checks that any rating model or ranker must pass, ours or your own.

Each raises AssertionError at the first promise that is broken. They need no test framework.
"""

from ordrec_cli.testing.models import check_model
from ordrec_cli.testing.rankers import check_ranker

__all__ = ["check_model", "check_ranker"]
