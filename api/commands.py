"""What each command does and prints."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import jax
import platformdirs

import induct as ii
from induct.diagnostics.summaries import describe_posterior, describe_run
from induct.files import save_figure, write_csv
from induct.inference.errors import InferenceError

USER_ERRORS = (ValueError, OSError, InferenceError)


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


def _require_writable(name: str | None, *inputs: str | None, folder: bool = False) -> None:
    """Fails before the work, not after it."""
    if name is None:
        return
    path = Path(name)
    if path.exists() and path.is_dir() != folder:
        raise ValueError(f"{path} is {'not ' * folder}a folder, so it cannot take this output.")
    if any(path.resolve() == Path(source).resolve() for source in inputs if source):
        raise ValueError(f"{path} is an input of this command, and would be overwritten.")
    nearest = next(parent for parent in (path, *path.resolve().parents) if parent.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise PermissionError(f"Cannot write {path}: {nearest} is not a writable folder or file.")


def _fit(options: Namespace) -> "ii.Belief":
    columns: dict[str, Any] = {}
    for pair in options.column:
        role, equals, name = pair.partition("=")
        if not equals:
            raise ValueError(f"--column takes ROLE=NAME, such as state=stage, not {pair!r}.")
        role = role.strip().replace("-", "_")
        columns[role] = [*(columns.get(role) or ()), name] if name else None
    belief = ii.fit(ii.read_log(options.log, **columns), options.prior, terminal=options.terminal)
    counts = belief.log.summary()
    shown = ["rows", "episodes", "states", "actions", "untried pairs", "censored rows"]
    print(f"{options.log}: " + ", ".join(f"{counts[name]:,} {name}" for name in shown))
    return belief


def _question(options: Namespace) -> dict[str, Any]:
    return {
        name: getattr(options, name) for name in ("discount", "horizon", "start", "draws", "seed")
    }


def evaluate(options: Namespace) -> None:
    for output in (options.out, options.plot):
        _require_writable(output, options.log, options.policy, options.prior)
    posterior = ii.evaluate(
        _fit(options),
        options.policy,
        method=options.method,
        estimator=options.estimator,
        q=options.q,
        **_question(options),
    )
    print(describe_posterior(posterior))
    if options.out:
        ii.save(posterior, options.out)
        print(f"Wrote {options.out}")
    if options.plot:
        from induct.diagnostics.plots import plot_value

        save_figure(plot_value(posterior), Path(options.plot))
        print(f"Wrote {options.plot}")


def plan(options: Namespace) -> None:
    _require_writable(options.out, folder=True)
    chosen = {name: getattr(options, name) for name in ("objective", "planner", "method", "folds")}
    best = ii.plan(_fit(options), **chosen, **_question(options))
    print(best)
    if options.out:
        best.save(options.out)
        print(f"Wrote policy.csv, actions.csv and posterior.nc in {options.out}")


def run(options: Namespace) -> None:
    _require_writable(options.out, folder=True)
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
        from induct.diagnostics.plots import plot_learning

        save_figure(plot_learning(results), Path(options.out, "curves.png"))
        print(f"Wrote results.nc and curves.png in {options.out}")


def simulate(options: Namespace) -> None:
    _require_writable(options.out, options.env, options.policy)
    log = ii.simulate(
        options.env,
        options.policy,
        steps=options.steps,
        seed=options.seed,
        discount=options.discount,
    )
    write_csv(log.to_frame(), options.out)
    print(f"Wrote {len(log):,} simulated steps in {log.n_episodes:,} episodes to {options.out}")


def report(options: Namespace) -> None:
    _require_writable(options.out, options.file)
    ii.report(ii.load(options.file), options.out)
    print(f"Wrote {options.out}")


def reproduce(options: Namespace) -> None:
    from induct.reproduction import reproduce as run_all

    _require_writable(options.out, folder=True)
    print(
        run_all(options.out, options.quick, options.runs, options.scheduler).to_string(index=False)
    )
    print(f"Wrote the figures and regret.csv in {options.out}")


def dispatch(options: Namespace) -> None:
    _keep_compiled_programs()
    commands = (evaluate, plan, run, simulate, report, reproduce)
    {command.__name__: command for command in commands}[options.command](options)
