"""The labels, the space and the data that a declaration needs in order to become arrays."""

from dataclasses import dataclass

from induct.data.labels import Labels
from induct.data.log import Log
from induct.inference.samplers.base import TransitionSampler
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import Steps


@dataclass(frozen=True, eq=False)
class BuildContext:
    """The argument of `Declaration.build`: the problem that the prior is for.

    Attributes:
        states: The states' labels, in the order of every array.
        actions: The actions' labels, in the order of every array.
        space: The states and allowed actions, by position. It may have more states than there are
            labels: first `end`, then padding.
        end: The position of the unlabelled state that terminated transitions lead to. None if
            there is no such state.
        log: The logged transitions, encoded in `space`. None for an agent, which has seen nothing.
        steps: The same rows as arrays.
        stats: Their sufficient statistics.
        transitions: The sampler of the transitions, once it is built, for a prior on rewards to ask
            which outcomes are possible.
    """

    states: Labels
    actions: Labels
    space: Space
    end: int | None
    log: Log | None
    steps: Steps | None = None
    stats: SufficientStats | None = None
    transitions: TransitionSampler | None = None
