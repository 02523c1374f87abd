"""One simulated log, written in the many layouts that real logs have, and a user who answers questions."""

import re
import string
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import induct as ii

DISCOUNT = 0.9


def simulate(rng, episodes=400, n_states=4):
    """A random task whose episodes end, cut off after a random number of steps. State `n_states` is the end."""
    moves = rng.dirichlet(np.full(n_states, 0.7), (n_states, 2)) * 0.8 + 0.2 / n_states
    ending = rng.uniform(0.05, 0.35, (n_states, 2, 1))
    cdf = np.concatenate([moves * (1 - ending), ending], -1).cumsum(-1)
    pay, prize = rng.integers(1, 5, (n_states, 2)), rng.choice([0, 5, -5])
    limit, starts = rng.choice([3, 6, 1000]), rng.integers(1, 3)
    rows = []
    for episode in range(episodes):
        state = rng.integers(starts)
        for time in range(limit):
            action = rng.integers(2)
            next_state = min(np.searchsorted(cdf[state, action], rng.random()), n_states)
            ended = next_state == n_states
            reward = pay[state, action] + prize * ended
            cut = not ended and time == limit - 1
            rows.append((episode, time, state, action, reward, next_state, ended, cut))
            if ended:
                break
            state = next_state
    names = [
        "episode",
        "time",
        "state",
        "action",
        "reward",
        "next_state",
        "terminated",
        "truncated",
    ]
    return pd.DataFrame(rows, columns=names)


@dataclass
class Layout:
    """Tables to fit and then to update with, and all that their author knows about them."""

    tables: list
    column_of: dict
    steps: list
    answers: dict = field(default_factory=dict)
    decoys: list = field(default_factory=list)


def lay_out(rng, clean):
    """The log in a random layout that still holds enough to tell its value."""
    table, steps, end = clean.copy(), [], clean["next_state"].max()
    answers = {"start": clean[clean["time"] == 0]["state"].value_counts(normalize=True).to_dict()}

    answers |= {"gaps": "missed", "time": None}

    def maybe(chance, step):
        if rng.random() < chance:
            steps.append(step)
            return True
        return False

    counted = maybe(0.12, "counted")
    has_next = counted or not maybe(0.55, "no next states")
    has_ids = not counted and not maybe(0.4, "no ids")
    has_time = not counted and not maybe(0.5, "no times")
    is_cut = clean["truncated"].any()
    dropped = (
        ["next_state"] * (not has_next) + ["episode"] * (not has_ids) + ["time"] * (not has_time)
    )
    shows_cuts = has_next or has_ids or has_time or not is_cut
    if shows_cuts and maybe(0.6, "no truncated"):
        dropped.append("truncated")
    if has_next and maybe(0.3, "no terminated"):
        dropped.append("terminated")
        answers["terminal"] = "never-left"
    elif not has_next and (has_ids or has_time) and not is_cut and maybe(0.3, "ends unmarked"):
        dropped += ["terminated", "truncated"]
        answers["ends"] = "terminated"
    elif not has_next and has_ids and maybe(0.3, "end as a last row"):
        last = table[table["terminated"]].assign(state=end, reward=0, time=lambda t: t["time"] + 1)
        if maybe(0.5, "with no action"):
            last["action"] = None
        table = pd.concat([table, last]).sort_values(["episode", "time"], ignore_index=True)
        dropped += ["terminated", "truncated"]
        answers |= {"terminal": "never-left", "ends": "cut"}

    reordered = True
    if has_ids and maybe(0.25, "interleaved"):
        began = rng.integers(0, 200, clean["episode"].max() + 1)[table["episode"]]
        table = table.iloc[np.argsort(began + table["time"], kind="stable")]
    elif (has_next or (has_ids and has_time)) and maybe(0.25, "shuffled"):
        table = table.sample(frac=1, random_state=rng)
    else:
        reordered = False
    if has_time and has_ids and maybe(0.3, "dates"):
        first_day = rng.integers(0, 900, clean["episode"].max() + 1)[table["episode"]]
        table["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(first_day + table["time"], "D")
    table = table.drop(columns=list(set(dropped))).reset_index(drop=True)
    if counted:
        table = table.value_counts().reset_index()
    if maybe(0.5, "text labels"):
        for name in {"state", "next_state"} & set(table):
            table[name] = np.array(list("vwxyz"))[table[name]]
        answers["start"] = {"vwxyz"[state]: p for state, p in answers["start"].items()}

    column_of = {role: role for role in table}
    if maybe(0.6, "renamed"):
        column_of = {role: _name(rng) for role in table}
    table, decoys = table.rename(columns=column_of), []
    if not counted and maybe(0.5, "harmless columns"):
        decoys = [_name(rng) for _ in range(3)]
        noise = rng.normal(size=len(table)), rng.choice(["web", "phone", "shop"], len(table))
        table = table.assign(
            **dict(zip(decoys, [*noise, rng.random(len(table)) < 0.3], strict=True))
        )
    table = table[rng.permutation(table.columns)]
    split = (not counted or reordered) and maybe(0.25, "split")
    at = rng.integers(len(table) // 3, 2 * len(table) // 3)
    return Layout([table[:at], table[at:]] if split else [table], column_of, steps, answers, decoys)


def _name(rng):
    return "".join(rng.choice(list(string.ascii_lowercase + "äøж名"), 6))


def answering(layout, ask):
    """Call `ask(belief, start)` as a user would, who adds an option only when a question names it.

    Returns:
        What `ask` returns, and the questions on the way.
    """
    role_of = {column: role for role, column in layout.column_of.items()}
    options = {role: layout.column_of[role] for role in ("state", "action", "reward")}
    start, questions = None, []
    while True:
        try:
            belief = ii.fit(layout.tables[0], **options)
            for table in layout.tables[1:]:
                belief = belief.update(table)
            return ask(belief, start), questions
        except ValueError as error:
            question = str(error)
        assert question not in questions, question
        questions.append(question)
        named = [column for column in [*role_of, *layout.decoys] if repr(column) in question]
        offered = [name for name in layout.answers if re.search(rf"\b{name}=", question)]
        if "has no role" in question and named:
            options |= {role_of[column]: column for column in named if column in role_of}
            options["unused"] = options.get("unused", []) + [c for c in named if c not in role_of]
        elif "next_state=" in question and "next_state" in layout.column_of:
            options["next_state"] = layout.column_of["next_state"]
        elif "start" in offered:
            start = layout.answers["start"]
        elif offered:
            name = "terminal" if "terminal" in offered else offered[0]
            options[name] = layout.answers[name]
            if name == "time":
                options |= {"episode": layout.column_of.get("episode")}
                options["unused"] = [*options.get("unused", []), layout.column_of["time"]]
        else:
            # The question says what is missing, and the user names every column.
            options |= layout.column_of


def churn_coverage(cut):
    """A customer pays 1 a step and leaves with chance 0.1, so is worth 10. Of 40 cut logs, how many show it."""
    covered = 0
    for seed in range(40):
        life = np.random.default_rng([cut, seed]).geometric(0.1, 500)
        customer = np.repeat(np.arange(500), life.clip(max=cut))
        left = (np.diff(customer, append=-1) != 0) & (life <= cut)[customer]
        belief = ii.fit({"episode": customer, "state": "active", "reward": 1, "terminated": left})
        draws = ii.evaluate(belief, discount=1, draws=400).posterior["start_value"]
        covered += np.quantile(draws, 0.05) <= 10 <= np.quantile(draws, 0.95)
    return int(covered)
