"""What a declaration is built against."""

from dataclasses import dataclass

from induct.data.labels import Labels
from induct.data.log import Log
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats


@dataclass(frozen=True, eq=False)
class BuildContext:
    """What a declaration is built against.

    Attributes:
        space: May have more states than labels: first `end`, then padding.
        end: The unlabelled terminal state that terminated transitions lead to, if there is one.
        log: Its transitions, encoded in `space`. None for an agent, which has seen nothing yet.
        stats: The statistics of `log`.
    """

    states: Labels
    actions: Labels
    space: Space
    end: int | None
    log: Log | None
    stats: SufficientStats | None = None
