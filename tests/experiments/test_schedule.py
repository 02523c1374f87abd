import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from induct.experiments.schedule import chunks, recorded_steps


@given(
    st.integers(1, 30_000),
    st.sampled_from(["triangular", 1, 7, 1000]),
    st.sampled_from([None, 256]),
)
def test_chunks_tile_the_run(steps, replan, longest):
    records = recorded_steps(steps)
    parts = [
        [column[: chunk.size] for column in chunk[1:]] for chunk in chunks(records, replan, longest)
    ]
    start, length, replans = map(np.concatenate, zip(*parts, strict=True))
    due = np.cumsum(np.arange(300)) if replan == "triangular" else np.arange(0, steps, replan)
    assert start[replans].tolist() == due[due < steps].tolist()
    assert [*start, steps] == [0, *np.cumsum(length)]
    assert set(records) <= set(start + length)
    assert length.max() <= (longest or steps)
