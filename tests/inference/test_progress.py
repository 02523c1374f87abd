"""A long call shows its progress in a terminal, and never in a pipe."""

import os
import select
from contextlib import redirect_stderr

import pytest

import induct as ii
from induct.inference import progress

termios = pytest.importorskip("termios")
BELIEF = ii.fit(ii.simulate("nchain", steps=300, seed=1), "paper")
END = "<end>"


def terminal():
    reader, writer = os.openpty()
    termios.tcsetwinsize(writer, (24, 80))
    return reader, writer


def written_to(open_stream, work):
    """What `work` writes when its standard error is this stream."""
    reader, writer = open_stream()
    with open(reader, "rb", 0) as source, open(writer, "w", encoding="utf-8") as stream:
        with redirect_stderr(stream):
            work()
        print(END, end="", file=stream, flush=True)
        received = b""
        while not received.endswith(END.encode()):
            assert select.select([source], [], [], 30)[0]
            received += source.read(4096)
    return received.decode().removesuffix(END)


@pytest.fixture
def long_call(monkeypatch):
    """With no delay, every call counts as long."""
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    return lambda **options: ii.evaluate(BELIEF, [0, 0, 1, 0, 0], discount=0.9, **options)


def test_a_terminal_gets_a_bar(long_call):
    shown = written_to(terminal, long_call)
    assert "%|" in shown and " draws" in shown


def test_a_pipe_gets_nothing(long_call):
    assert written_to(os.pipe, long_call) == ""


def test_the_bar_can_be_turned_off(long_call):
    assert written_to(terminal, lambda: long_call(progress=False)) == ""


def test_short_work_shows_no_bar():
    def short_work():
        with progress.progress_bar(1, " draws", True) as advance:
            advance(1)

    assert written_to(terminal, short_work) == ""
