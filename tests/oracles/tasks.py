"""Simulated tasks in the shapes of real logs, with their true values, in NumPy and SciPy alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.sparse.linalg import spsolve

# The next state of an outcome that ends the episode.
END = -1


def no_noise(rng, state, action, mean):
    return mean


def normal_noise(sd):
    """`sd` is one number, or one for each action."""
    return lambda rng, state, action, mean: rng.normal(mean, np.take(sd, action, mode="clip"))


@dataclass(frozen=True, eq=False)
class Task:
    """An MDP, the policy that logs it, and the question that is asked of the log.

    Attributes:
        outcomes: Rows of (state, action, probability, next state or `END`, mean reward).
        start: The distribution of the first state.
        logging: The logging policy.
        discount: γ.
        horizon: The number of rewards in a value, if it is finite.
        length: Episodes are cut off after this many steps.
        noise: Draws rewards about their means.
        randomised_once: Each episode keeps its first action, as in a trial.
        least_share: The best and the worst policy take only actions that the logging policy takes
            at least this often, or most often.
    """

    outcomes: np.ndarray
    start: np.ndarray
    logging: np.ndarray
    discount: float
    horizon: int | None = None
    length: int = 10**9
    noise: Callable = no_noise
    randomised_once: bool = False
    least_share: float = 0.0

    @cached_property
    def columns(self):
        """The pair, probability, next state and mean reward of each outcome, in the order of pairs."""
        state, action, chance, after, reward = np.asarray(self.outcomes, float).T
        pair = (state * self.logging.shape[1] + action).astype(int)
        order = np.argsort(pair, kind="stable")
        order = order[chance[order] > 0]
        return pair[order], chance[order], after[order].astype(int), reward[order]

    @cached_property
    def model(self):
        """The transitions from pairs to states, and the expected reward of each pair."""
        pair, chance, after, reward = self.columns
        on, shape = after != END, (self.logging.size, len(self.logging))
        moves = sparse.csr_array((chance[on], (pair[on], after[on])), shape)
        return moves, np.bincount(pair, chance * reward, shape[0])

    def q(self, value):
        moves, reward = self.model
        return (reward + self.discount * moves @ value).reshape(self.logging.shape)

    def value(self, policy):
        """The true value of every state."""
        n_states, (moves, reward) = len(policy), self.model
        if self.horizon is not None:
            value = np.zeros(n_states)
            for _ in range(self.horizon):
                value = (policy * self.q(value)).sum(1)
            return value
        pair = np.arange(policy.size)
        choose = sparse.csr_array((policy.ravel(), (pair // policy.shape[1], pair)))
        system = sparse.eye_array(n_states) - self.discount * choose @ moves
        return spsolve(system.tocsc(), choose @ reward)

    def extreme_policy(self, sign):
        """By policy iteration: the best policy for a sign of 1, and the worst for -1."""
        usual = self.logging >= np.minimum(self.least_share, self.logging.max(1, keepdims=True))
        policy = self.logging
        for _ in range(30):
            score = np.where(usual & (self.logging > 0), sign * self.q(self.value(policy)), -np.inf)
            policy = np.eye(policy.shape[1])[score.round(10).argmax(1)]
        return policy

    @cached_property
    def good(self):
        return self.extreme_policy(1)

    @cached_property
    def bad(self):
        return self.extreme_policy(-1)

    def simulate(self, rng, episodes=1, length=None):
        """A log of this many episodes, each cut off after `length` steps."""
        pairs, chances, afters, rewards = self.columns
        # With pair k's distribution function shifted to (k, k + 1], one search serves all pairs.
        cdf = pairs + pd.Series(chances).groupby(pairs).cumsum().to_numpy().clip(max=1)
        last = np.searchsorted(pairs, np.arange(self.logging.size), "right") - 1
        choices = self.logging.cumsum(1)[:, :-1]
        episode, parts = np.arange(episodes), []
        state = rng.choice(len(self.start), episodes, p=self.start / self.start.sum())
        for step in range(length or self.length):
            if step == 0 or not self.randomised_once:
                action = (rng.random((len(state), 1)) > choices[state]).sum(1)
            pair = state * self.logging.shape[1] + action
            outcome = np.minimum(np.searchsorted(cdf, pair + rng.random(len(pair))), last[pair])
            after = afters[outcome]
            parts.append((episode, state, action, rewards[outcome], after))
            on = after != END
            episode, state, action = episode[on], after[on], action[on]
            if not len(state):
                break
        episode, state, action, mean, after = map(np.concatenate, zip(*parts, strict=True))
        columns = {
            "episode": episode,
            "state": state,
            "action": action,
            "reward": self.noise(rng, state, action, mean),
            "next_state": np.where(after == END, len(self.start), after),
            "terminated": after == END,
        }
        return pd.DataFrame(columns).sort_values("episode", kind="stable", ignore_index=True)


def starting_in(n_states, states=0):
    return np.isin(np.arange(n_states), states) / np.size(states)


def evenly(n_states, n_actions):
    return np.full((n_states, n_actions), 1 / n_actions)


def of_environment(env, logging, discount, **options):
    state, action, _ = at = env.probability.nonzero()
    after = np.where(env.terminated[at], END, env.next_state[at])
    outcomes = np.column_stack([state, action, env.probability[at], after, env.reward[at]])
    return Task(outcomes, env.start, logging, discount, **options)


def field(length=60, tries=4):
    """A drive down a field: many states, each leading only to its neighbours."""
    outcomes = []
    for state in range(length * tries):
        place, attempt = divmod(state, tries)
        outcomes.append((state, 0, 0.03, END, -2))
        for gain, chance in enumerate([0.3, 0.2, 0.15, 0.1, 0.08, 0.05, 0.04, 0.03, 0.02]):
            if place + gain >= length:
                outcomes.append((state, 0, chance, END, 7))
            elif gain < 3 and attempt + 1 == tries:
                outcomes.append((state, 0, chance, END, -2))
            else:
                after = (place + gain) * tries + (0 if gain >= 3 else attempt + 1)
                outcomes.append((state, 0, chance, after, 0))
    start = starting_in(length * tries, np.arange(length // 2) * tries)
    return Task(outcomes, start, evenly(length * tries, 1), discount=1)


def trial(periods=28):
    """Two arms, randomised once, with the period in the state. Treatment cuts relapse by 40%."""
    outcomes = []
    for period in range(periods):
        well, relapsed = (END, END) if period + 1 == periods else (2 * period + 2, 2 * period + 3)
        for arm in range(2):
            relapse = (0.01 + 0.08 * 0.88**period) * (1 - 0.4 * arm)
            for health, chances in enumerate([(0.994 - relapse, relapse, 0.006), (0, 0.85, 0.15)]):
                for chance, after in zip(chances, (well, relapsed, END), strict=True):
                    outcomes.append((2 * period + health, arm, chance, after, 0.25))
    return ArmsTask(outcomes, starting_in(2 * periods), evenly(2 * periods, 2), discount=1)


@dataclass(frozen=True, eq=False)
class ArmsTask(Task):
    """A trial. Its good and bad policies are the two arms."""

    randomised_once: bool = True

    def extreme_policy(self, sign):
        return np.eye(2)[np.full(len(self.start), int(sign > 0))]


def unequal_actions(means, sds, shares=None):
    """Three states that follow each other at random, and actions whose rewards differ in size."""
    outcomes = [
        (state, action, 1 / 3, after, mean)
        for state in range(3)
        for action, mean in enumerate(means)
        for after in range(3)
    ]
    logging = evenly(3, len(means)) if shares is None else np.tile(shares, (3, 1))
    return Task(outcomes, starting_in(3), logging, discount=0.9, noise=normal_noise(sds))


def nearly_sure(chance=0.98):
    """Three steps, of which the last pays 1 with this chance."""
    outcomes = [
        (0, 0, 1, 1, 0),
        (1, 0, 1, 2, 0),
        (2, 0, chance, END, 1),
        (2, 0, 1 - chance, END, 0),
    ]
    return Task(outcomes, starting_in(3), evenly(3, 1), discount=1)


def two_groups(size=4):
    """Two groups of states that never mix, and pay about 1 and about 100."""
    outcomes = [
        (group * size + state, action, 1 / size, group * size + after, pay * (1 + action / 10))
        for group, pay in enumerate((1, 100))
        for state in range(size)
        for action in range(2)
        for after in range(size)
    ]
    start = starting_in(2 * size, [0, size])
    return Task(outcomes, start, evenly(2 * size, 2), 0.99, length=100, noise=normal_noise(0.1))


# The tasks from here on played no part in choosing the default prior or the debiasing.


def inventory(capacity=20):
    """A shop orders 0, 4 or 8 items a day, and meets a Poisson demand."""
    demand = np.arange(13)
    chances = stats.poisson.pmf(demand, 3.5) / stats.poisson.cdf(12, 3.5)
    outcomes = []
    for stock in range(capacity + 1):
        for action, order in enumerate((0, 4, 8)):
            held = min(stock + order, capacity)
            for wanted, chance in zip(demand, chances, strict=True):
                sold = min(wanted, held)
                profit = 5 * sold - 2 * order - 3 * (order > 0) - 0.3 * held
                outcomes.append((stock, action, chance, held - sold, profit))
    logging = np.where(np.arange(capacity + 1)[:, None] < 7, [0.2, 0.4, 0.4], [0.6, 0.25, 0.15])
    return Task(outcomes, starting_in(capacity + 1, 5), logging, discount=0.95)


def maintenance(levels=12):
    """A machine wears, and is run or serviced. A breakdown is rare, and costs 40 days' output."""
    outcomes = []
    for wear in range(levels):
        breaks = 0.002 * 1.5**wear
        outcomes += [
            (wear, 0, breaks, 0, -40),
            (wear, 0, 0.35 * (1 - breaks), min(wear + 1, levels - 1), 1),
            (wear, 0, 0.65 * (1 - breaks), wear, 1),
            (wear, 1, 0.7, max(wear - 4, 0), -2),
            (wear, 1, 0.3, max(wear - 1, 0), -2),
        ]
    logging = np.tile([0.88, 0.12], (levels, 1))
    return Task(outcomes, starting_in(levels), logging, discount=0.97, length=250)


def customers(loyalties=6, lapses=6):
    """Customers get no offer, a mail or a coupon. Most buy nothing, and a sale is lognormal."""
    outcomes = []
    for loyalty in range(loyalties):
        for lapse in range(lapses):
            state = loyalty * lapses + lapse
            for action, (lift, margin) in enumerate([(1, 30), (1.2, 30), (1.7, 20)]):
                buys = (0.08 + 0.04 * loyalty) * 0.8**lapse * lift
                leaves = 0.03 + 0.03 * lapse + 0.02 * (action == 1)
                outcomes += [
                    (state, action, buys, min(loyalty + 1, loyalties - 1) * lapses, margin),
                    (state, action, leaves, END, 0),
                    (state, action, 1 - buys - leaves, state + (lapse + 1 < lapses), 0),
                ]
    n_states = loyalties * lapses
    return Task(
        outcomes,
        starting_in(n_states, [0, lapses, 2 * lapses]),
        np.tile([0.5, 0.3, 0.2], (n_states, 1)),
        discount=1,
        noise=lambda rng, state, action, mean: mean * rng.lognormal(-0.5, 1, len(mean)),
    )


def tutoring(skills=10, moods=3):
    """A pupil gets an easy or a hard exercise in each of 15 lessons, and scores 0 or 1."""
    outcomes = []
    for skill in range(skills):
        for mood in range(moods):
            state = skill * moods + mood
            for hard in range(2):
                solves = 1 / (1 + np.exp(1.8 * hard - 0.35 * skill - 0.3 * mood))
                learns = 0.15 + 0.45 * hard
                happier = min(mood + 1, moods - 1)
                outcomes += [
                    (state, hard, solves * learns, min(skill + 1, skills - 1) * moods + happier, 1),
                    (state, hard, solves * (1 - learns), skill * moods + happier, 1),
                    (state, hard, 1 - solves, state - (mood > 0), 0),
                ]
    n_states = skills * moods
    start = starting_in(n_states, np.arange(3 * moods))
    return Task(outcomes, start, evenly(n_states, 2), discount=1, horizon=15, length=15)


def queue(size=40):
    """A queue is served slowly or, at a price, fast. Waiting costs, so every reward is negative."""
    outcomes = []
    for waiting in range(size):
        for fast, serves in enumerate((0.3, 0.55)):
            cost = 0.1 * waiting + 1.5 * fast + 0.1
            up, down = 0.45 * (1 - serves), 0.55 * serves
            outcomes += [
                (waiting, fast, up, min(waiting + 1, size - 1), -cost),
                (waiting, fast, down, max(waiting - 1, 0), -cost),
                (waiting, fast, 1 - up - down, waiting, -cost),
            ]
    return Task(outcomes, starting_in(size, 10), evenly(size, 2), discount=0.98, length=500)
