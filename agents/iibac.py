"""The Inferential Induction Bayesian Actor-Critic, Algorithm 2."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from induct.agents.base import ModelBased, Task
from induct.agents.objectives import Objective, Optimism
from induct.inference.methods.method2 import METHOD_2B
from induct.inference.methods.method3 import METHOD_3B
from induct.inference.posterior import MDPPosterior
from induct.inference.value_model import smc
from induct.inference.value_model.infinite_horizon import sample_mdps
from induct.inference.value_model.target import Particle, Target
from induct.inference.weights import resample
from induct.mdp.core import MDP, draws_by_pair
from induct.mdp.kernels import RowValues
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.solvers import occupancy, policy_value
from induct.mdp.space import PairValues, Policy, Space, StateValues
from induct.models.linked import Given, ValueModel
from induct.models.value_priors import PRINTED_VALUE_PRIOR, for_infinite_horizon

# MDP draws behind the rewards' posterior and the empirical prior.
POSTERIOR_DRAWS = 32
# No update moves a logit further than this many steps, however sure the particles are.
MOST_SCORE = 4.0
# The methods that can be the critic.
CRITICS = {method.name: method for method in (METHOD_2B, METHOD_3B)}


def softmax_policy(logits: PairValues, space: Space) -> Policy:
    return jax.nn.softmax(logits, where=space.allowed)


def _q_values(task: Task, mdp: MDP, policy: Policy) -> RowValues:
    return mdp.q_values(policy_value(mdp, policy.reshape(-1, 1), task.discount), task.discount)


def _advantages(task: Task, mdp: MDP, policy: Policy) -> Float[Array, "draws states actions"]:
    q = draws_by_pair(_q_values(task, mdp, policy), task.space)
    return q - (policy * q).sum(-1, keepdims=True)


class _Critique(NamedTuple):
    """The policy, the MDPs of line 5, and where rollouts start."""

    policy: Policy
    mdp: MDP
    start: StateValues


class _ActorCritic(ModelBased):
    """A softmax policy, updated from Method 2b's or 3b's posterior of its own value."""

    replan_every = 1000
    printed = False
    method: str

    def __post_init__(self) -> None:
        if self.method not in CRITICS:
            raise ValueError(f"II-BAC takes method '2b' or '3b', not {self.method!r}.")

    def value_model(self, task: Task) -> ValueModel:
        assert task.value_model is not None
        return task.value_model

    def particles(self, key: PRNGKeyArray, target: Target) -> Particle:
        raise NotImplementedError

    def update(
        self, key: PRNGKeyArray, task: Task, logits: PairValues, critique: _Critique
    ) -> PairValues:
        raise NotImplementedError

    def first_memory(self, task: Task) -> PairValues:
        return jnp.zeros(task.space.allowed.shape)

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: PairValues
    ) -> tuple[PairValues, Policy]:
        draw_key, target_key, particle_key, mdp_key, update_key = jax.random.split(key, 5)
        space, policy = task.space, softmax_policy(memory, task.space)
        exact = posterior.draw(draw_key, POSTERIOR_DRAWS)
        rewards = draws_by_pair(exact.reward, space)
        value_model = for_infinite_horizon(
            self.value_model(task), lambda: draws_by_pair(_q_values(task, exact, policy), space)
        )
        given = Given.of(
            task.prior.support(space),
            space,
            posterior.stats,
            task.discount,
            rewards,
            value_model.floor,
        )
        target = Target.of(
            target_key,
            value_model,
            given,
            rewards,
            policy,
            CRITICS[self.method].likelihood,
            self.printed,
        )
        mdp, _, _ = sample_mdps(mdp_key, target, self.particles(particle_key, target))
        # An agent is not told where episodes start, so it starts where it has been.
        visits = posterior.stats.visits(space).sum(1) + 1.0
        critique = _Critique(policy, mdp, visits / visits.sum())
        logits = self.update(update_key, task, memory, critique)
        return logits, softmax_policy(logits, space)


@pytree
class IIBAC(_ActorCritic):
    """Tempered SMC for the critic, and an exact natural gradient for the actor.

    Attributes:
        objective: Of each row's one-step backup over the particles. Optimism explores.
        step: The change of a logit for each sd of an action's advantage.
        memory: The share of the logits that an update keeps. Below 1, no choice is final.
        most_rises: Of the temperature, in one update.
    """

    objective: Objective = Optimism(1.0)
    step: float = 1.0
    memory: float = 0.6
    method: str = static(default="3b")
    n_particles: int = static(default=24)
    most_rises: int = static(default=3)

    def particles(self, key: PRNGKeyArray, target: Target) -> Particle:
        population = smc.temper(key, target, self.n_particles, self.most_rises, 1, most_leaps=2)
        return population.particles

    def _hopeful(self, task: Task, mdp: MDP, policy: Policy) -> MDP:
        """The MDPs with the objective's view of each row's uncertainty added to its reward.

        As a reward it draws the policy to unknown rows from afar. Added to the advantage it
        would act one step ahead only.
        """
        value = policy_value(mdp, policy.reshape(-1, 1), task.discount).mean(1, keepdims=True)
        backup = mdp.q_values(mdp.zero_values() + value, task.discount)
        bonus = self.objective(backup, mdp.equal_weights()) - backup.mean(1)
        return replace(mdp, reward=mdp.reward + bonus[:, None])

    def update(
        self, key: PRNGKeyArray, task: Task, logits: PairValues, critique: _Critique
    ) -> PairValues:
        """For a softmax, the natural gradient of the mean value is each state's advantage,
        averaged over MDPs in proportion to how often they visit it.
        """
        policy, mdp, start = critique
        visits = occupancy(mdp, policy.reshape(-1, 1), task.discount, start[:, None]).T
        weights = (visits / visits.sum(0))[..., None]
        advantage = _advantages(task, self._hopeful(task, mdp, policy), policy)
        mean = (weights * advantage).sum(0)
        score = mean / (jnp.sqrt((weights * (advantage - mean) ** 2).sum(0)) + 1e-30)
        # A singular draw gives NaN, which would stay in the logits for ever.
        score = jnp.clip(jnp.nan_to_num(score), -MOST_SCORE, MOST_SCORE)
        return self.memory * logits + self.step * score


@pytree
class PrintedIIBAC(_ActorCritic):
    """Algorithm 2 as printed, by default with its empirical value prior.

    The paper gives no step size and no rollout length. `step` is per unit of reward.
    """

    step: float = 1.0
    method: str = static(default="2b")
    n_values: int = static(default=50)
    n_resampled: int = static(default=20)
    rollout: int = static(default=100)
    printed = True

    def value_model(self, task: Task) -> ValueModel:
        model = super().value_model(task)
        return replace(model, value=model.value or PRINTED_VALUE_PRIOR)

    def particles(self, key: PRNGKeyArray, target: Target) -> Particle:
        """Lines 2 to 5."""
        draw_key, resample_key = jax.random.split(key)
        population = smc.from_prior(draw_key, target, self.n_values)
        chosen = resample(resample_key, population.log_likelihood, self.n_resampled)
        return jax.tree.map(lambda x: x[chosen], population.particles)

    def update(
        self, key: PRNGKeyArray, task: Task, logits: PairValues, critique: _Critique
    ) -> PairValues:
        """Line 6, with one rollout in each MDP."""
        policy, mdp, start = critique
        n, advantage = mdp.n_draws, _advantages(task, mdp, policy)
        transition, each = mdp.kernel.dense().reshape(*advantage.shape, -1), jnp.arange(n)

        def choose(chances: Float[Array, "#draws choices"], stream: Array | int) -> Array:
            passed = jnp.cumsum(chances, -1)
            return (passed < variates.uniform(key, (n, 1), stream) * passed[:, -1:]).sum(-1)

        def simulate(state: Array, time: Array) -> tuple[Array, tuple[Array, Array]]:
            action = choose(policy[state], 2 * time + 1)
            after = choose(transition[each, state, action], 2 * time + 2)
            # A rollout that reaches a terminal state stays there, and adds nothing.
            return jnp.where(task.space.allowed[state].any(1), after, state), (state, action)

        path: tuple[Array, Array]
        _, path = lax.scan(simulate, choose(start[None], 0), jnp.arange(self.rollout))
        state, action = path
        gain = advantage[each, state, action] * task.space.allowed[state, action]
        score = jax.nn.one_hot(action, policy.shape[1]) - policy[state]
        gradient = jnp.zeros_like(logits).at[state].add(score * gain[..., None])
        return logits + self.step * gradient / state.size
