"""What each command does and prints."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import platformdirs
import xarray as xr

import induct as ii
from induct._plan import PLAN_FILES
from induct.data import validation
from induct.data.files import require_no_overwrite, require_suffix, save_figure, write_table
from induct.diagnostics.model_free import NotApplicable, cross_check, describe_cross_check
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.summaries import describe_posterior, describe_run
from induct.diagnostics.terms import Terms
from induct.inference.errors import InferenceError
from induct.priors.prior import as_prior

USER_ERRORS = (ValueError, OSError, InferenceError)
# The options that may name a file to read.
INPUT_OPTIONS = ("log", "env", "file", "policy", "reference", "prior")
# The options that go to `read_log` as they are.
READING_OPTIONS = ("ends", "gaps", "missing", "unused", "decimal", "sheet")


def _keep_compiled_programs() -> None:
    """A command owns its process, so unlike the library it may set JAX's global options."""
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        folder = platformdirs.user_cache_path("induct") / "jax"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _require_writable(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder, so it cannot take this output.")
    nearest = next(parent for parent in (path, *path.resolve().parents) if parent.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise PermissionError(f"Cannot write {path}: {nearest} is not a writable folder or file.")


def _check_outputs(
    options: Namespace, *outputs: str | Path | None, inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before any work, outputs that cannot be written or that would replace an input."""
    paths = [Path(output) for output in outputs if output is not None]
    for path in paths:
        _require_writable(path)
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("Two outputs have the same name, so one would be overwritten.")
    named = [name for option in INPUT_OPTIONS if (name := getattr(options, option, None))]
    require_no_overwrite(paths, [*named, *inputs, *as_prior(getattr(options, "prior", None)).files])


def _in_folder(folder: str | None, names: Iterable[str]) -> list[Path]:
    return [] if folder is None else [Path(folder, name) for name in names]


def _fit(options: Namespace, *outputs: str | Path | None) -> "ii.Belief":
    """Read and fit the log, and print what was read and what was left."""
    columns: dict[str, Any] = {}
    for pair in options.column:
        role, equals, name = pair.partition("=")
        if not equals:
            raise ValueError(f"--column takes ROLE=NAME, such as state=stage, not {pair!r}.")
        role = role.strip().replace("-", "_")
        columns[role] = [*(columns.get(role) or ()), name] if name else None
    reading = {name: getattr(options, name) for name in READING_OPTIONS}
    if options.unused == ["all"]:
        reading["unused"] = "all"
    log = ii.read_log(options.log, **reading, **columns)
    # A folder's files are known only once it is read.
    _check_outputs(options, *outputs, inputs=log.files)
    counts = log.summary()
    shown = ["rows", "episodes", "states", "actions", "untried pairs", "censored rows"]
    if log.is_model or log.count is not None:
        shown = ["rows", "states", "actions"]
    print(f"{options.log}: " + ", ".join(validation.counted(counts[name], name) for name in shown))
    print(log.columns_read())
    belief = ii.fit(log, options.prior, terminal=options.terminal)
    print(belief.ends.describe())
    return belief


def _question(options: Namespace) -> dict[str, Any]:
    names = ("discount", "horizon", "start", "draws", "seed", "name", "unit")
    return {name: getattr(options, name) for name in names}


def _fit_for(
    options: Namespace, *outputs: str | Path | None, posterior_file: str | None = None
) -> "ii.Belief":
    """Refuse bad outputs, the report among them, and then fit the log."""
    _check_outputs(options, *outputs, options.report)
    for path, suffix in ((posterior_file, ".nc"), (options.report, ".html")):
        if path:
            require_suffix(path, suffix)
    return _fit(options, *outputs, options.report)


def _write_report(options: Namespace, posterior: xr.DataTree, belief: "ii.Belief") -> None:
    """With --report, run every check, and print and write the verdict."""
    if not options.report:
        return
    from induct._report import write_page
    from induct.diagnostics.report import posterior_page

    verdict = ii.diagnose(posterior, belief)
    print(*verdict.findings.values(), *verdict.not_run.values(), verdict.conclusion, sep="\n")
    write_page(options.report, lambda: posterior_page(posterior, verdict))
    print(f"Wrote {options.report}")


def _answer(options: Namespace, verb: Callable[..., xr.DataTree], **arguments: Any) -> None:
    """Run `evaluate` or `compare`, print the result beside any model-free estimates, and write it."""
    belief = _fit_for(options, options.out, options.plot, posterior_file=options.out)
    posterior = verb(
        belief,
        options.policy,
        debias=options.debias,
        otherwise=options.otherwise,
        **arguments,
        **_question(options),
    )
    print(describe_posterior(posterior))
    if options.out:
        ii.save(posterior, options.out)
    if not options.report:
        with suppress(NotApplicable):
            table = cross_check(ResultContext(posterior, belief))
            print(*describe_cross_check(table, Terms.of(posterior)), sep="\n")
    if options.out:
        print(f"Wrote {options.out}")
    if options.plot:
        save_figure(ii.plot_value(posterior), Path(options.plot))
        print(f"Wrote {options.plot}")
    _write_report(options, posterior, belief)


def _evaluate(options: Namespace) -> None:
    _answer(options, ii.evaluate, method=options.method, estimator=options.estimator, q=options.q)


def _compare(options: Namespace) -> None:
    _answer(options, ii.compare, reference=options.reference, reference_name=options.reference_name)


def _plan(options: Namespace) -> None:
    belief = _fit_for(options, *_in_folder(options.out, PLAN_FILES))
    names = ("objective", "deterministic", "planner", "method", "folds", "reference_name")
    best = ii.plan(belief, **{name: getattr(options, name) for name in names}, **_question(options))
    print(best)
    if options.out:
        best.save(options.out)
        print(f"Wrote policy.csv, actions.csv, changes.csv and posterior.nc in {options.out}")
    _write_report(options, best.posterior, belief)


def _run(options: Namespace) -> None:
    _check_outputs(options, *_in_folder(options.out, ("results.nc", "curves.png")))
    names = (
        "steps",
        "seeds",
        "prior",
        "discount",
        "replan",
        "known_rewards",
        "seed",
        "out",
        "scheduler",
    )
    results = ii.run(options.env, options.agent or "bbi", **{n: getattr(options, n) for n in names})
    print(describe_run(results))
    if options.out:
        save_figure(ii.plot_learning(results), Path(options.out, "curves.png"))
        print(f"Wrote results.nc and curves.png in {options.out}")


def _simulate(options: Namespace) -> None:
    _check_outputs(options, options.out)
    log = ii.simulate(
        options.env,
        options.policy,
        steps=options.steps,
        seed=options.seed,
        discount=options.discount,
    )
    write_table(log.to_frame(), options.out)
    episodes = validation.counted(log.n_episodes, "episodes")
    print(f"Wrote {len(log):,} simulated steps in {episodes} to {options.out}")


def _report(options: Namespace) -> None:
    _check_outputs(options, options.out)
    ii.report(ii.load(options.file), options.out)
    print(f"Wrote {options.out}")


def _reproduce(options: Namespace) -> None:
    from induct._reproduce import REPRODUCE_FILES, reproduce

    _check_outputs(options, *_in_folder(options.out, REPRODUCE_FILES))
    print(
        reproduce(options.out, options.quick, options.runs, options.scheduler).to_string(
            index=False
        )
    )
    print(f"Wrote the figures and regret.csv in {options.out}")


COMMANDS = {
    "evaluate": _evaluate,
    "compare": _compare,
    "plan": _plan,
    "run": _run,
    "simulate": _simulate,
    "report": _report,
    "reproduce": _reproduce,
}


def dispatch(options: Namespace) -> None:
    _keep_compiled_programs()
    COMMANDS[options.command](options)
