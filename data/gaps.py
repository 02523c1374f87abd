"""What a log shows about the steps whose next state it did not see.

Such a step can tell two things. One is that the episode went on. The other, if a later row shows a
state again, is where the process was several steps later: a gap.
"""

import numpy as np
from jaxtyping import Bool, Int

from induct.data.episodes import is_final_row
from induct.data.log import Log
from induct.mdp.gaps import MAX_GAP_LENGTH, affordable_gaps
from induct.mdp.steps import GapSteps, Steps


def steps_with_gaps(
    log: Log, terminal: Bool[np.ndarray, "states"], ends_are_flagged: bool
) -> Steps:
    """The decisions of a log, with the evidence about each one whose next state was not seen.

    Args:
        log: All the rows, with each end leading to a terminal state.
        terminal: Whether each labelled state is terminal.
        ends_are_flagged: Whether a row itself says that it ends the episode. Otherwise an end shows
            only as a later row in a terminal state.
    """
    steps = Steps(log.pair, log.next_state, np.nan_to_num(log.reward), log.count)
    if not log.censored.any():
        return steps.select(log.decisions)
    # Whether a state is terminal: then the unlabelled end, then False for an unknown state, -1.
    is_terminal = np.append(terminal, [True, False])
    continued = np.ones(len(log), bool)
    if not ends_are_flagged and not _end_gets_an_extra_row(log, is_terminal):
        # Had the episode ended after its last row, the row that shows so would be past the cut.
        continued = ~log.last
    sources = np.flatnonzero(log.censored & ~log.last)
    if not len(sources):
        return steps._replace(continued=continued).select(log.decisions)

    length, end_state, stop = _follow(log, sources, continued)
    end_is_late = not ends_are_flagged and _ends_are_seen_late(
        log, sources, length, is_terminal[end_state], end_state >= 0
    )
    if end_is_late:
        continued[sources] = False
    usable = (length > 1) & ((end_state >= 0) | (not end_is_late))
    if log.count is not None or (ends_are_flagged and _may_have_lost_ends(log)):
        usable[:] = False
    gaps = _gap_steps(
        log, sources[usable], length[usable], end_state[usable], stop[usable], end_is_late
    )
    return steps._replace(continued=continued, gaps=gaps).select(log.decisions)


def _clock(log: Log) -> Int[np.ndarray, "rows"]:
    """The number of steps before each row, from the start of the log."""
    return np.arange(len(log)) if log.elapsed is None else np.cumsum(log.elapsed) - log.elapsed


def _end_gets_an_extra_row(log: Log, is_terminal: Bool[np.ndarray, "states+2"]) -> bool:
    """Whether an arrival can come later than any cut episode's last row.

    A log that is cut after n decisions, and still writes the row of an end that follows the last
    of them, shows by leaving that row out that the episode went on.
    """
    clock = _clock(log)
    age = clock - clock[log.first][log.episode]
    inside = is_terminal[log.state]
    arrival, cut = inside & ~np.roll(inside, 1), log.last & ~inside
    return bool(age[arrival].max(initial=-1) > age[cut].max(initial=0))


def _follow(
    log: Log, sources: Int[np.ndarray, "gaps"], continued: Bool[np.ndarray, "rows"]
) -> tuple[Int[np.ndarray, "gaps"], Int[np.ndarray, "gaps"], Int[np.ndarray, "gaps"]]:
    """From each of these rows to the next thing known of the process.

    Returns:
        The steps that pass; the state then, or -1 if it is known only to be no terminal one; and
        the row that tells so.
    """
    tells = np.flatnonzero((log.state >= 0) | (log.next_state >= 0) | log.last)
    stop = tells[np.searchsorted(tells, sources, "right")]
    shows_state = log.state[stop] >= 0
    # A row with no state may still show where its own step led, or that it led on.
    one_more = ~shows_state & ((log.next_state[stop] >= 0) | continued[stop])
    clock = _clock(log)
    end_state = np.where(shows_state, log.state[stop], log.next_state[stop])
    return clock[stop] - clock[sources] + one_more, end_state, stop


def _ends_are_seen_late(
    log: Log,
    sources: Int[np.ndarray, "gaps"],
    length: Int[np.ndarray, "gaps"],
    ends: Bool[np.ndarray, "gaps"],
    closed: Bool[np.ndarray, "gaps"],
) -> bool:
    """Whether a terminal state is noticed at the next visit, rather than recorded when it is reached.

    If so, an interval holds an end with a chance that grows with its length, so the intervals that
    end in one are longer than the others: on average E[k²] / E[k] if ends are rare, and less if
    not. An end that is recorded at once makes its interval no longer than the others.
    """
    single = log.decisions & ~log.censored
    length = np.concatenate([length[closed], np.ones(single.sum())])
    ends = np.concatenate([ends[closed], log.terminated[single]])
    if not ends.any() or ends.all():
        return bool(ends.any())
    usual = length[~ends].mean()
    length_biased = (length[~ends] ** 2).mean() / usual
    return bool(length[ends].mean() >= usual + (length_biased - usual) / 3)


def _may_have_lost_ends(log: Log) -> bool:
    """Whether a flagged end may have been lost with a missed row, so that its episode looks cut off.

    Gaps would then show the missed steps that went on and none that ended, which is no fair sample.
    """
    return log.elapsed is not None and bool((log.last & ~log.terminated & ~is_final_row(log)).any())


def _gap_steps(
    log: Log,
    sources: Int[np.ndarray, "gaps"],
    length: Int[np.ndarray, "gaps"],
    end_state: Int[np.ndarray, "gaps"],
    stop: Int[np.ndarray, "gaps"],
    end_is_late: bool,
) -> GapSteps | None:
    """The gaps whose actions are known, as many as are practical to use; None if there are none."""
    if end_is_late:
        fits = length <= MAX_GAP_LENGTH
        sources, length, end_state, stop = (x[fits] for x in (sources, length, end_state, stop))
    else:
        # A longer gap still shows that the episode went on for this long.
        end_state, length = (
            np.where(length > MAX_GAP_LENGTH, -1, end_state),
            length.clip(max=MAX_GAP_LENGTH),
        )
    width = int(length.max(initial=0))
    affordable = affordable_gaps(len(log.states) + 1, len(log.actions), width)
    if not len(sources) or not affordable:
        return None
    chosen = np.unique(np.linspace(0, len(sources) - 1, min(affordable, len(sources))).astype(int))
    sources, length, end_state, stop = (x[chosen] for x in (sources, length, end_state, stop))

    acts = np.flatnonzero(log.action >= 0)
    never_changes = not ((np.diff(log.action[acts]) != 0) & (np.diff(log.episode[acts]) == 0)).any()
    if never_changes:
        actions = np.repeat(log.action[sources, None], width, 1)
    else:
        inside = np.arange(width) < length[:, None]
        actions = np.where(
            inside, log.action[(sources[:, None] + np.arange(width)).clip(max=len(log) - 1)], 0
        )
        clock = _clock(log)
        known = (clock[stop] - clock[sources] == stop - sources) & (actions >= 0).all(1)
        sources, length, end_state, actions = (
            x[known] for x in (sources, length, end_state, actions)
        )
    if not len(sources):
        return None
    return GapSteps(
        sources, length, end_state, actions, end_is_late, actions_follow_state=not never_changes
    )
