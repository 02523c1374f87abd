"""The command line's grammar. It imports nothing heavy, so that `--help` is instant."""

import argparse

from induct import __version__

ENV_HELP = (
    "nchain, doubleloop, lavalake, lavalake-5x7, maze, riverswim[:SIZE], deepsea[:SIZE], "
    "random[:SIZE], icu-sepsis, a Gymnasium id, a CSV of outcomes, or a text map"
)


def _count(text: str) -> int:
    """Takes 1e6 and 1_000_000 too."""
    try:
        if float(text).is_integer():
            return int(float(text))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def _replan(text: str) -> str | int:
    return text if text == "triangular" else _count(text)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prior", metavar="paper|FILE.toml", help="default: the hierarchical prior"
    )
    parser.add_argument("--seed", type=_count, default=0, metavar="N")


def _add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log",
        metavar="LOG",
        help="a table of decisions (CSV, Excel, Parquet ...), or a known model",
    )
    parser.add_argument("--discount", type=float, required=True, metavar="G")
    parser.add_argument("--horizon", type=_count, metavar="H", help="the number of rewards to sum")
    parser.add_argument("--start", metavar="STATE", help="default: the log's first states")
    parser.add_argument("--draws", type=_count, metavar="N", help="default: 1000")
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the column of state, action, reward, cost, next_state, episode, time, terminated, "
        "truncated, count or probability; repeat a role for a label made of several columns",
    )
    parser.add_argument(
        "--terminal", action="append", metavar="STATE|never-left|none", help="where episodes end"
    )
    parser.add_argument(
        "--ends", metavar="terminated|cut", help="what follows a last row that has no flag"
    )
    parser.add_argument("--gaps", metavar="missed|ignore", help="what uneven steps of time mean")
    parser.add_argument(
        "--missing", action="append", metavar="TEXT|none", help="a text that means a missing value"
    )
    parser.add_argument(
        "--unused", action="append", metavar="NAME|all", help="a column that means nothing"
    )
    parser.add_argument(
        "--decimal", metavar=".|,", help="the decimal mark, if the numbers do not show it"
    )
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    parser.add_argument("--name", metavar="TEXT", help="what to call the policy")
    parser.add_argument("--unit", metavar="TEXT", help="the unit of value, such as years")
    parser.add_argument("--report", metavar="FILE.html", help="run every check, and write one page")
    _add_shared(parser)


def _add_posterior(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--debias",
        action=argparse.BooleanOptionalAction,
        help="remove the prior's pull; default: only under the default prior",
    )
    parser.add_argument(
        "--otherwise", metavar="logged|uniform", help="for the states that a policy leaves out"
    )
    parser.add_argument("--out", metavar="FILE.nc", help="save the posterior")
    parser.add_argument("--plot", metavar="FILE.png", help="draw the posterior")


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command. The chosen one's name is the option `command`."""
    parser = argparse.ArgumentParser(
        prog="induct", description="Bayesian reinforcement learning on discrete MDPs."
    )
    parser.add_argument("--version", action="version", version=f"induct {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    evaluate = command("evaluate", "the posterior of a policy's value, from a log")
    _add_log(evaluate)
    evaluate.add_argument("--policy", default="logged", metavar="logged|uniform|FILE")
    evaluate.add_argument(
        "--method", metavar="M", help="1, 2, 3, 1-paper, mean-field; with no horizon 1b, 2b, 3b"
    )
    evaluate.add_argument(
        "--estimator", metavar="auto|importance|smc|printed", help="for Methods 2 and 3"
    )
    evaluate.add_argument(
        "--q", action="store_true", default=None, help="draw q even if it is huge"
    )
    _add_posterior(evaluate)

    compare = command("compare", "the posterior of one policy's gain over another, from a log")
    _add_log(compare)
    compare.add_argument("--policy", required=True, metavar="logged|uniform|FILE")
    compare.add_argument(
        "--reference", default="logged", metavar="logged|uniform|FILE", help="default: logged"
    )
    _add_posterior(compare)

    plan = command("plan", "a recommended policy and its cross-fitted value, from a log")
    _add_log(plan)
    plan.add_argument(
        "--objective", metavar="safe|safe:0.05|mean|cvar:0.1|quantile:0.1", help="default: safe"
    )
    plan.add_argument("--deterministic", action="store_true", help="one action in each state")
    plan.add_argument("--planner", default="bbi", metavar="bbi|iibac")
    plan.add_argument("--method", metavar="M", help="1, 2 or 3 for bbi; 2b or 3b for iibac")
    plan.add_argument("--folds", type=_count, metavar="K", help="for cross-fitting; default: 5")
    plan.add_argument(
        "--out", metavar="DIR", help="write the policy, its changes and its posterior"
    )
    for comparing in (compare, plan):
        comparing.add_argument(
            "--reference-name", metavar="TEXT", help="what to call the reference"
        )

    run = command("run", "agents learning in an environment")
    run.add_argument("env", metavar="ENV", help=ENV_HELP)
    run.add_argument(
        "--agent",
        action="append",
        metavar="NAME",
        help="bbi (default), iibac, psrl, bbi-coupled, bbi-paper, iibac-paper, vdqn or bql; repeat to compare",
    )
    run.add_argument("--steps", type=_count, required=True, metavar="N")
    run.add_argument("--seeds", type=_count, default=1, metavar="K")
    run.add_argument("--discount", type=float, default=0.99, metavar="G")
    run.add_argument("--replan", type=_replan, metavar="triangular|N")
    run.add_argument(
        "--known-rewards", action="store_true", help="tell agents the expected rewards"
    )
    run.add_argument("--out", metavar="DIR", help="write results.nc and curves.png; resumes")
    _add_shared(run)

    simulate = command("simulate", "write a simulated log")
    simulate.add_argument("env", metavar="ENV", help=ENV_HELP)
    simulate.add_argument("--policy", default="uniform", metavar="uniform|optimal|FILE")
    simulate.add_argument("--steps", type=_count, required=True, metavar="N")
    simulate.add_argument("--discount", type=float, default=0.99, metavar="G", help="for optimal")
    simulate.add_argument("--seed", type=_count, default=0, metavar="N")
    simulate.add_argument(
        "--out", required=True, metavar="LOG.csv", help="the name says the format"
    )

    report = command("report", "one HTML page on a posterior, a plan or a run")
    report.add_argument(
        "file", metavar="FILE.nc", help="as written by evaluate, compare, plan or run"
    )
    report.add_argument("--out", required=True, metavar="FILE.html")

    reproduce = command("reproduce", "the paper's two figures, and a table of regrets")
    reproduce.add_argument("--out", required=True, metavar="DIR", help="a second call resumes here")
    reproduce.add_argument("--quick", action="store_true", help="few short runs, in a few minutes")
    reproduce.add_argument(
        "--runs",
        action="append",
        default=[],
        metavar="[ENV/AGENT=]N",
        help="at most N runs, such as 5, maze=3 or maze/vdqn=0",
    )
    for sweeping in (run, reproduce):
        sweeping.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    return parser
