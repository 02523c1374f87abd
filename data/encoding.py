"""A table's cells as the arrays of a log, with the rows still in the table's order."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data import validation
from induct.data.labels import JOINER, Labels, is_integer, text_of
from induct.data.log import FLAGGED_TERMINATED, FLAGGED_TRUNCATED, Log
from induct.data.roles import FLAG_ROLES, Reading, split_flag
from induct.data.tables import Table

MAX_STATES = 2_000_000
MAX_PAIRS = 20_000_000
# Counts are summed as 32-bit integers.
MAX_TOTAL_COUNT = 2**31 - 1
# Fractions with more values than this, and more than half as many as there are rows, are continuous.
MAX_FRACTIONAL_VALUES = 100
# The action of a log that has none: a plain Markov chain.
ONLY_ACTION = "step"
# What R, pandas, SQL, Excel, Stata and Weka write for a missing value. "None" is left out for
# actions, where it usually means doing nothing. "." counts only among numbers.
_MISSING_WORD = re.compile(r"(?i:#?n/?a|nan|null|nil|<na>|\\N)|[.?]")

# For each row, a position in a list of values that may repeat, or -1 where the cell is missing.
Codes = tuple[Int[np.ndarray, "rows"], list[Any]]


def encode_rows(table: Table, reading: Reading) -> Log:
    """Read every role but `count` and `probability`. `episode` is 0 throughout, for `in_order` to set."""
    columns, n_rows = reading.columns, len(table)
    state = _label_codes(table, reading, "state")
    action: Codes = (np.zeros(n_rows, np.int32), [ONLY_ACTION])
    if reading.has("action"):
        action = _label_codes(table, reading, "action")
    is_decision = (state[0] >= 0) & (action[0] >= 0)
    terminated, truncated = (_flags(table, reading, role, is_decision) for role in FLAG_ROLES)
    next_state: Codes = (np.full(n_rows, -1), [])
    if reading.has("next_state"):
        next_state = _label_codes(table, reading, "next_state", irrelevant=terminated)
        next_state = _without_decimal_points(next_state, like=state)
    states, actions = _labels("state", state, next_state), _labels("action", action)
    require_pairs_fit(states, actions, table.name)
    episode_id, episode_ids = _episode_ids(table, reading)
    return Log(
        states,
        actions,
        state=_positions(state, states),
        action=_positions(action, actions),
        reward=_rewards(table, reading),
        next_state=_positions(next_state, states),
        episode=np.zeros(n_rows, np.int64),
        terminated=terminated,
        truncated=truncated & ~terminated,
        line=table.frame.index.to_numpy(),
        source=table.where(0).rsplit(" ", 1)[0],
        files=table.files,
        time=table.times(columns["time"][0]) if reading.has("time") else None,
        episode_id=episode_id,
        episode_ids=episode_ids,
        flags=(FLAGGED_TERMINATED * terminated + FLAGGED_TRUNCATED * truncated).astype(np.int8),
        reading=reading,
    )


def require_pairs_fit(states: Labels, actions: Labels, what: str) -> None:
    """Raise `ValueError` if there are too many (state, action) pairs."""
    if len(states) * len(actions) > MAX_PAIRS:
        raise ValueError(
            f"{what} has {len(states):,} states and {len(actions):,} actions, over the limit of "
            f"{MAX_PAIRS:,} pairs. Group the values of either into bins."
        )


def with_weights(rows: Log, table: Table) -> Log:
    """Add the column `count` or `probability`, if the reading has one."""
    assert rows.reading is not None
    columns = rows.reading.columns
    if "count" in columns and "probability" in columns:
        raise ValueError(
            f"{table.name} cannot have both counts and probabilities. Pass one of them as None."
        )
    if "probability" in columns:
        return replace(rows, probability=_probabilities(rows, table, columns["probability"][0]))
    if "count" not in columns:
        return rows
    count = table.numbers(columns["count"][0])
    for row in np.flatnonzero((count < 0) | (count % 1 > 0))[:1].tolist():
        table.fail(row, f"the count is {count[row]:g}, but a count is a whole number of steps.")
    if not 0 < count.sum() <= MAX_TOTAL_COUNT:
        raise ValueError(
            f"{table.name}: the counts sum to {count.sum():,.0f}, and must be from 1 to {MAX_TOTAL_COUNT:,}."
        )
    return replace(rows, count=count.astype(np.int64))


def sums_by_pair(rows: Log, values: Float[np.ndarray, "rows"]) -> Float[np.ndarray, "rows"]:
    """For each row, the sum of the values of all rows with its state and action."""
    pair = pd.factorize(rows.pair)[0]
    return np.bincount(pair, values)[pair]


def _probabilities(rows: Log, table: Table, column: Any) -> Float[np.ndarray, "rows"]:
    probability = table.numbers(column)
    for row in np.flatnonzero(~rows.decisions | rows.censored)[:1].tolist():
        table.fail(
            row, "an outcome of a known model needs a state, an action, and a next state or an end."
        )
    for row in np.flatnonzero((probability < 0) | (probability > 1))[:1].tolist():
        table.fail(row, f"the probability {probability[row]:g} is not from 0 to 1.")
    total = sums_by_pair(rows, probability)
    for row in np.flatnonzero(abs(total - 1) > validation.SUM_TOLERANCE)[:1].tolist():
        table.fail(
            row,
            f"the probabilities of state {rows.states[rows.state[row]]!r} and action "
            f"{rows.actions[rows.action[row]]!r} sum to {total[row]:.6g}, not to 1.",
        )
    return probability / total


def _label_codes(
    table: Table, reading: Reading, role: str, irrelevant: Bool[np.ndarray, "rows"] | None = None
) -> Codes:
    """The labels of a role, joined if it has several columns. One missing part makes a label missing."""
    columns = reading.columns[role]
    if role in ("state", "action"):
        for column in columns:
            _refuse_continuous(
                table,
                role,
                [column],
                table.frame[column].dtype != object and table.frame[column].nunique(),
            )
    codes, values = _cell_codes(table, reading, role, columns[0], irrelevant)
    for column in columns[1:]:
        more, more_values = _cell_codes(table, reading, role, column, irrelevant)
        both = np.where((codes < 0) | (more < 0), np.nan, codes * float(len(more_values)) + more)
        codes, distinct = pd.factorize(both)
        pairs = [divmod(int(code), len(more_values)) for code in distinct]
        parts = [(text_of(values[left]), text_of(more_values[right])) for left, right in pairs]
        values = list(map(JOINER.join, parts))
        if len(set(values)) < len(set(parts)):
            raise ValueError(
                f"{table.name}: labels made of several columns cannot hold {JOINER!r}."
            )
    if len(columns) > 1 and role in ("state", "action"):
        _refuse_continuous(table, role, columns, len(values))
    return codes, values


def _cell_codes(
    table: Table,
    reading: Reading,
    role: str,
    column: Any,
    irrelevant: Bool[np.ndarray, "rows"] | None,
) -> Codes:
    """One column's labels. A word for a missing value is a question, unless only `irrelevant` rows have it."""
    codes, values = table.texts(column, True)
    texts = [value if isinstance(value, str) else "" for value in values]
    if reading.missing is not None:
        is_missing = np.array([text in reading.missing for text in texts] + [False])[codes]
        return np.where(is_missing, -1, codes), values
    words = [
        bool(_MISSING_WORD.fullmatch(text)) or (text == "None" and role != "action")
        for text in texts
    ]
    if "." in texts and not any(map(is_integer, texts)):
        words = [is_word and text != "." for is_word, text in zip(words, texts, strict=True)]
    if not any(words):
        return codes, values
    is_word = np.array([*words, False])[codes]
    matters = is_word if irrelevant is None else is_word & ~irrelevant
    for row in np.flatnonzero(matters)[:1].tolist():
        word = texts[codes[row]]
        table.fail(
            row,
            f"{column!r} is {word!r} ({validation.counted(is_word.sum(), 'rows')} in all). If that "
            f"means a missing value, pass missing=[{word!r}] (--missing {shlex.quote(word)}). If it is a "
            "label like any other, pass missing='none' (--missing none).",
        )
    return np.where(is_word, -1, codes), values


def _refuse_continuous(table: Table, role: str, columns: Sequence[Any], distinct: int) -> None:
    def is_fractional(column: Any) -> bool:
        return bool((table.numbers(column, False) % 1 > 0).mean() > 0.5)

    hardly_repeats = distinct > max(MAX_FRACTIONAL_VALUES, len(table) / 2)
    if distinct > MAX_STATES or (hardly_repeats and any(map(is_fractional, columns))):
        raise ValueError(
            f"{table.name}: the {role} in {validation.listing(columns)} has {distinct:,} different "
            f"values in {len(table):,} rows, so it looks continuous: features, and not labels. Group "
            f"each column into a few bins (at most {MAX_STATES:,} {role}s in all), as pandas.cut does."
        )


def _without_decimal_points(next_state: Codes, like: Codes) -> Codes:
    """pandas writes integers as 3.0 in a column that has gaps, and as 3 in one that has none."""
    codes, values = next_state
    known = {value for value in like[1] if isinstance(value, str)}
    all_integers = all(map(is_integer, known))

    def plain(value: Any) -> Any:
        if not isinstance(value, str) or value in known:
            return value
        if value.endswith(".0") and (
            value[:-2] in known or (all_integers and is_integer(value[:-2]))
        ):
            return value[:-2]
        return f"{value}.0" if f"{value}.0" in known else value

    return codes, list(map(plain, values))


def _labels(kind: str, *columns: Codes) -> Labels:
    """The labels that occur."""
    values = []
    for codes, column_values in columns:
        occurs = np.bincount(codes + 1, minlength=len(column_values) + 1)[1:]
        values += [column_values[code] for code in np.flatnonzero(occurs).tolist()]
    if not values:
        raise ValueError(f"The log has no {kind}: every cell of its column is missing.")
    return Labels.sorted(kind, values)


def _positions(column: Codes, labels: Labels) -> Int[np.ndarray, "rows"]:
    codes, values = column
    return np.array([*map(labels.find, values), -1], np.int32)[codes]


def _episode_ids(
    table: Table, reading: Reading
) -> tuple[Int[np.ndarray, "rows"] | None, list[str]]:
    if not reading.has("episode"):
        return None, []
    codes, values = _label_codes(table, reading, "episode")
    for row in np.flatnonzero(codes < 0)[:1].tolist():
        table.fail(row, f"{validation.listing(reading.columns['episode'])} is missing.")
    same_text, texts = pd.factorize(pd.Index(list(map(text_of, values)), dtype=object))
    return same_text[codes], texts.tolist()


def _empty_cells(table: Table, reading: Reading, column: Any) -> Bool[np.ndarray, "rows"]:
    """The cells of a number or a flag that are blank, or hold a word for a missing value."""
    cells = table.frame[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna().to_numpy()
    codes, distinct = pd.factorize(cells.astype(str))
    words = {"", "None", *(reading.missing or ())}
    empty = [
        text.strip() in words or bool(_MISSING_WORD.fullmatch(text.strip())) for text in distinct
    ]
    return np.array([*empty, True])[codes]


def _flags(
    table: Table, reading: Reading, role: str, is_decision: Bool[np.ndarray, "rows"]
) -> Bool[np.ndarray, "rows"]:
    flags = np.zeros(len(table), bool)
    if reading.has(role):
        column, true = split_flag(table, reading.columns[role][0])
        read = (
            is_decision
            if is_decision.all()
            else is_decision | ~_empty_cells(table, reading, column)
        )
        flags[read] = some_rows(table, read, column).flags(column, true, role)
    return flags


def _rewards(table: Table, reading: Reading) -> Float[np.ndarray, "rows"]:
    """NaN in empty cells. Whether a row may have none is known only once the episodes are."""
    rewards = np.full(len(table), np.nan)
    for role, sign in (("reward", 1), ("cost", -1)):
        if reading.has(role):
            column = reading.columns[role][0]
            rewards = table.numbers(column, False)
            if np.isnan(rewards).any():
                some_rows(table, ~_empty_cells(table, reading, column), column).numbers(column)
            # Adding 0 turns the -0.0 of a free step into 0.0.
            rewards = sign * rewards + 0
    return rewards


def some_rows(table: Table, rows: np.ndarray, *columns: Any) -> Table:
    """These columns at these positions, or where this mask is true. Messages keep their line numbers."""
    if rows.dtype == bool and rows.all():
        return table
    return replace(table, frame=table.frame[list(columns)].iloc[rows])
