"""The Inferential Induction Bayesian Actor-Critic (II-BAC), which is Algorithm 2 of the paper.

The actor is a softmax policy with one logit θ(s, a) for each pair. The critic is the posterior of
that policy's values by Method 2b or 3b, as particles that each have an MDP. Every replan computes
the critic afresh, and takes one policy-gradient step.

`PrintedIIBAC` follows the paper line by line. `IIBAC` is the version to use.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.agents.base import ModelBased, Task
from induct.agents.objectives import Objective, Optimism
from induct.inference.methods.method2 import METHOD_2B
from induct.inference.methods.method3 import METHOD_3B
from induct.inference.posterior import MDPPosterior
from induct.inference.value_model import smc
from induct.inference.value_model.infinite_horizon import sample_mdps
from induct.inference.value_model.target import Target
from induct.inference.weights import resample
from induct.mdp.core import MDP, draws_by_pair
from induct.mdp.kernels import RowValues
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.solvers import occupancy, policy_value
from induct.mdp.space import PairValues, Policy, Space, StateValues
from induct.models.linked import Given
from induct.models.value_priors import PRINTED_VALUE_PRIOR, for_infinite_horizon

# The methods that can be the critic.
CRITICS = {method.name: method for method in (METHOD_2B, METHOD_3B)}
# MDP draws behind the rewards' posterior and the empirical value prior. Few, to keep a replan quick.
POSTERIOR_DRAWS = 32
# The critic's SMC runs at every replan, so it makes few moves, and short ones.
NUM_MCMC_STEPS = 1
MAX_INTEGRATION_STEPS = 2
# An advantage counts as at most this many sds from 0, however well the particles agree.
MAX_Z_SCORE = 4.0
# Avoids 0 / 0 where an advantage is 0 in every particle.
MIN_ADVANTAGE_SD = 1e-30


def softmax_policy(logits: PairValues, space: Space) -> Policy:
    """π(a | s) ∝ exp θ(s, a), over the allowed actions."""
    return jax.nn.softmax(logits, where=space.allowed)


class _ActorCritic(ModelBased):
    """What both versions share. Their `memory` between replans is the logits θ."""

    replan_every = 1000  # As in Section 4.1 of the paper.
    printed = False
    method: str

    def __post_init__(self) -> None:
        if self.method not in CRITICS:
            raise ValueError(f"II-BAC takes method '2b' or '3b', not {self.method!r}.")

    def first_memory(self, task: Task) -> PairValues:
        return jnp.zeros(task.space.allowed.shape)

    def _critic_target(
        self,
        draw_key: PRNGKeyArray,
        target_key: PRNGKeyArray,
        task: Task,
        posterior: MDPPosterior,
        policy: Policy,
    ) -> Target:
        """The posterior of the policy's values (Eq. 7), ready to be sampled."""
        space, model = task.space, task.value_model
        assert model is not None
        if self.printed:
            model = replace(model, value=model.value or PRINTED_VALUE_PRIOR)
        mdp = posterior.draw(draw_key, POSTERIOR_DRAWS)
        rewards = draws_by_pair(mdp.reward, space)
        model = for_infinite_horizon(
            model, exact_q=lambda: draws_by_pair(_q_values(task, mdp, policy), space)
        )
        given = Given.of(
            support=task.prior.support(space),
            space=space,
            stats=posterior.stats,
            discount=task.discount,
            rewards=rewards,
            floor=model.floor,
        )
        return Target.of(
            target_key,
            model,
            given,
            rewards,
            policy=policy,
            likelihood=CRITICS[self.method].likelihood,
            printed=self.printed,
        )


@pytree
class IIBAC(_ActorCritic):
    """The Bayesian actor-critic, with tempered SMC for the critic and a natural-gradient actor.

    It departs from Algorithm 2 in three ways. The critic tempers its particles, where the paper
    weights them once. The gradient is computed exactly in each particle's MDP, in place of
    rollouts, and is measured in its own posterior sds, so the rewards' unit does not matter. And
    each pair's uncertainty is added to its reward, so that the agent explores. By default it
    replans every 1,000 steps, by

        θ ← memory × θ + step × (mean advantage) / (sd of the advantage)

    Attributes:
        objective: Scores each pair's one-step backup over the particles. The excess of the score
            over the mean is added to the pair's reward, so `Optimism` explores and `Mean` does not.
        step: The change of a logit for each sd of the action's advantage.
        memory: The share of the logits that an update keeps. Below 1, no choice is final.
        method: The critic, "2b" or "3b".
        n_particles: The number of SMC particles.
        most_rises: The most tempering steps in one update. The last goes straight to the posterior.
    """

    objective: Objective = Optimism(1.0)
    step: float = 1.0
    memory: float = 0.6
    method: str = static(default="3b")
    n_particles: int = static(default=24)
    most_rises: int = static(default=3)

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: PairValues
    ) -> tuple[PairValues, Policy]:
        # Five keys, as in `PrintedIIBAC`, though there are no rollouts to use the last.
        draw_key, target_key, particle_key, mdp_key, _ = jax.random.split(key, 5)
        logits, policy = memory, softmax_policy(memory, task.space)
        target = self._critic_target(draw_key, target_key, task, posterior, policy)
        critic = smc.temper(
            particle_key,
            target,
            self.n_particles,
            max_tempering_steps=self.most_rises,
            num_mcmc_steps=NUM_MCMC_STEPS,
            max_integration_steps=MAX_INTEGRATION_STEPS,
        )
        mdp, _, _ = sample_mdps(mdp_key, target, critic.particles)
        z_score = self._advantage_z_score(task, mdp, policy, _start_distribution(task, posterior))
        logits = self.memory * logits + self.step * z_score
        return logits, softmax_policy(logits, task.space)

    def _advantage_z_score(
        self, task: Task, mdp: MDP, policy: Policy, start: StateValues
    ) -> PairValues:
        """The natural gradient of the mean value, in units of its sd over the MDPs.

        For a softmax policy that gradient is the advantage, averaged over the MDPs in proportion to
        how often each visits the state.
        """
        visits = occupancy(mdp, policy.reshape(-1, 1), task.discount, start[:, None]).T
        weights = (visits / visits.sum(0))[..., None]
        advantage = _advantages(task, self._with_bonus(task, mdp, policy), policy)
        mean = (weights * advantage).sum(0)
        sd = jnp.sqrt((weights * (advantage - mean) ** 2).sum(0))
        # A singular draw gives NaN, which would stay in the logits for ever.
        z_score = jnp.nan_to_num(mean / (sd + MIN_ADVANTAGE_SD))
        return jnp.clip(z_score, -MAX_Z_SCORE, MAX_Z_SCORE)

    def _with_bonus(self, task: Task, mdp: MDP, policy: Policy) -> MDP:
        """The MDPs with an exploration bonus added to each pair's reward.

        As a reward it draws the policy to unknown pairs from afar. Added to the advantage it would
        act one step ahead only.
        """
        # All MDPs back up the same V, so that the spread is that of the pair's own row.
        mean_value = policy_value(mdp, policy.reshape(-1, 1), task.discount).mean(1, keepdims=True)
        backup = mdp.q_values(mdp.zero_values() + mean_value, task.discount)
        bonus = self.objective(backup, mdp.equal_weights()) - backup.mean(1)
        return replace(mdp, reward=mdp.reward + bonus[:, None])


@pytree
class PrintedIIBAC(_ActorCritic):
    """Algorithm 2 as the paper prints it, for comparison with `IIBAC`.

    The sizes are the paper's, and so is the value prior unless one is declared: a Gaussian fitted
    to Method 1b's draws. N_μ is 25, or the link's `samples`. The paper gives no step size and no
    rollout length. By default it replans every 1,000 steps.

    Attributes:
        step: The step size λ, in logits for each unit of reward.
        method: The critic, "2b" or "3b". The algorithm's title says 3b, but its line 3 samples
            the link, which is 2b.
        n_values: N_V, the number of value functions drawn from the prior.
        n_resampled: N, the number that are resampled.
        rollout: The steps of the rollout in each resampled MDP.
    """

    step: float = 1.0
    method: str = static(default="2b")
    n_values: int = static(default=50)
    n_resampled: int = static(default=20)
    rollout: int = static(default=100)
    printed = True

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: PairValues
    ) -> tuple[PairValues, Policy]:
        draw_key, target_key, particle_key, mdp_key, rollout_key = jax.random.split(key, 5)
        prior_key, resample_key = jax.random.split(particle_key)

        # Line 1: the inputs are θ_t, and the value prior, the link and the data in `target`.
        logits, policy = memory, softmax_policy(memory, task.space)
        target = self._critic_target(draw_key, target_key, task, posterior, policy)

        # Line 2: sample V^(k) ~ P(V), for k = 1 ... N_V.
        # Line 3: for each, sample μ^(j) ~ P(μ | V^(k)), for j = 1 ... N_μ.
        # Line 4: average the likelihoods P_μ^(j)(D) over j.
        values = smc.from_prior(prior_key, target, self.n_values)

        # Line 5: resample N pairs (V^n, μ^n) by those likelihoods.
        ancestors = resample(resample_key, values.log_likelihood, self.n_resampled)
        resampled = jax.tree.map(lambda x: x[ancestors], values.particles)
        mdp, _, _ = sample_mdps(mdp_key, target, resampled)

        # Line 6: θ_t+1 = θ_t + λ / N Σ_n ∇ log π(a | s) (Q_n(s, a) - V_n(s)), where each term is a
        # mean over the steps (s, a) of a rollout in μ^n.
        start = _start_distribution(task, posterior)
        state, action = _rollouts(rollout_key, task.space, mdp, policy, start, self.rollout)
        advantage = _advantages(task, mdp, policy)[jnp.arange(mdp.n_draws), state, action]
        advantage *= task.space.allowed[state, action]  # Steps in a terminal state add nothing.
        grad_log_policy = jax.nn.one_hot(action, task.space.n_actions) - policy[state]
        gradient_sum = jnp.zeros_like(logits).at[state].add(grad_log_policy * advantage[..., None])
        logits = logits + self.step * gradient_sum / state.size

        # Line 7: return π_t+1.
        return logits, softmax_policy(logits, task.space)


def _q_values(task: Task, mdp: MDP, policy: Policy) -> RowValues:
    return mdp.q_values(policy_value(mdp, policy.reshape(-1, 1), task.discount), task.discount)


def _advantages(task: Task, mdp: MDP, policy: Policy) -> Float[Array, "draws states actions"]:
    """Q(s, a) - V(s) of the policy in each MDP."""
    q = draws_by_pair(_q_values(task, mdp, policy), task.space)
    return q - (policy * q).sum(-1, keepdims=True)


def _start_distribution(task: Task, posterior: MDPPosterior) -> StateValues:
    """The smoothed share of visits to each state. An agent is not told where episodes start."""
    visits = posterior.stats.visits(task.space).sum(1) + 1.0
    return visits / visits.sum()


def _rollouts(
    key: PRNGKeyArray, space: Space, mdp: MDP, policy: Policy, start: StateValues, length: int
) -> tuple[Int[Array, "steps draws"], Int[Array, "steps draws"]]:
    """The states and actions of one rollout in each MDP. It stays in a terminal state once there."""
    n = mdp.n_draws
    transition = mdp.kernel.dense().reshape(n, *policy.shape, -1)

    def categorical(probabilities: Float[Array, "#draws choices"], stream: Array | int) -> Array:
        cumulative = jnp.cumsum(probabilities, -1)
        return (cumulative < variates.uniform(key, (n, 1), stream) * cumulative[:, -1:]).sum(-1)

    def step(state: Array, time: Array) -> tuple[Array, tuple[Array, Array]]:
        action = categorical(policy[state], stream=2 * time + 1)
        next_state = categorical(transition[jnp.arange(n), state, action], stream=2 * time + 2)
        return jnp.where(space.allowed[state].any(1), next_state, state), (state, action)

    path: tuple[Array, Array]
    _, path = lax.scan(step, categorical(start[None], stream=0), jnp.arange(length))
    return path
