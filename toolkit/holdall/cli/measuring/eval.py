"""`holdall eval`."""

import json
import shutil
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.agents.options import load_python, model_named
from holdall.cli.common import COUNT, can_ask, config_option, json_option, say, say_json, say_table
from holdall.cli.measuring.showing import percent
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall.evals import Horizon, Trial

_COUNT: dict[str, Any] = COUNT | {"show_default": True}


@click.group("eval")
def eval() -> None:
    """Measure a model under Holdall's policies."""


@eval.command()
@click.option("-m", "--model", envvar="HOLDALL_MODEL", required=True, help="provider:name, or 'scripted' for a try.")
@click.option("--family", "families", multiple=True, help="early_fact, rule, running_total or yours. Repeatable.")
@click.option("--policy", "policies", multiple=True, help="default, no_look_back, keep_all or yours. Repeatable.")
@click.option("--file", type=click.Path(exists=True, dir_okay=False), help="Python that sets FAMILIES or POLICIES.")
@click.option("--lengths", default="4,8,16,32", show_default=True, help="Numbers of records to read.")
@click.option("--trials", default=5, **_COUNT, help="For each family, policy and length.")
@click.option("--window", default=10_000, **_COUNT, help="In tokens.")
@click.option("--parallel", default=4, **_COUNT, help="Trials at once.")
@click.option("--seed", default=0, show_default=True)
@click.option("-o", "--out", type=click.Path(file_okay=False, path_type=Path), default="horizon", show_default=True)
@click.option("-y", "--yes", is_flag=True, help="Start without asking.")
@json_option
@config_option
def horizon(
    model: str,
    families: tuple[str, ...],
    policies: tuple[str, ...],
    file: str | None,
    lengths: str,
    trials: int,
    window: int,
    parallel: int,
    seed: int,
    out: Path,
    yes: bool,
    as_json: bool,
) -> None:
    """Plot success and cost against the length of a task. It says what it will spend, and asks first."""
    from holdall.evals import FAMILIES, POLICIES, Horizon, ScriptedReader

    if out.exists() and any(out.iterdir()):
        raise InvalidInput(f"{out} is not empty. Name another folder with --out.")
    own = _own_tables(file) if file else {}
    is_scripted = model == ScriptedReader.name
    study = Horizon(
        ScriptedReader() if is_scripted else model_named(model),
        families=_chosen("family", families, FAMILIES, own.get("FAMILIES", {})),
        policies=_chosen("policy", policies, POLICIES, own.get("POLICIES", {})),
        lengths=_numbers(lengths),
        trials=trials,
        window=window,
        seed=seed,
    )
    _show_estimate(study, is_scripted)
    if not yes and not is_scripted:
        _ask_to_start()

    report = _run(study, parallel, out)
    if as_json:
        say_json(report)
    else:
        _show(report)


def _numbers(lengths: str) -> list[int]:
    words = lengths.replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise InvalidInput(f"--lengths takes numbers, as in 4,8,16, not {lengths!r}.")
    return [int(word) for word in words]


def _show_estimate(study: "Horizon", is_scripted: bool) -> None:
    calls, usage = study.estimate()
    if is_scripted:
        price = "for nothing: the model is scripted"
    elif usage.cost:
        price = f"about ${usage.cost:,.2f} without caching or reasoning"
    else:
        price = "at a price that is not known"
    say(f"About {calls:,} model calls and {usage.input:,} input tokens, {price}.", err=True)


def _ask_to_start() -> None:
    if not (can_ask() and click.confirm("Start?", err=True)):
        raise InvalidInput("Nothing was started. Give --yes to start without asking.")


def _run(study: "Horizon", parallel: int, out: Path) -> dict[str, Any]:
    from holdall.evals import chart

    done: list[Trial] = []
    try:
        with (
            closing(study.run(parallel, out / "trials")) as trials,
            click.progressbar(trials, study.size, "Trials", file=sys.stderr, show_pos=True) as bar,
        ):
            done.extend(bar)
    finally:  # What was paid for is kept, also after an interrupt.
        report = study.report(done)
        if done:
            (out / "results.json").write_text(json.dumps(report, indent=1), "utf-8")
            (out / "horizon.svg").write_text(chart(report), "utf-8")
            say(f"Wrote {len(done)} of {study.size} trials to {out}/results.json and {out}/horizon.svg", err=True)
        else:  # The same command can then be given again, with the key or the model put right.
            shutil.rmtree(out / "trials", ignore_errors=True)
    return report


def _show(report: dict[str, Any]) -> None:
    rows = [_row(curve, point) for curve in report["curves"] for point in curve["points"]]
    say_table(("Family", "Policy", "Length", "Right", "Interval", "In view", "Tokens", "Cost"), rows)
    say()
    for curve in report["curves"]:
        say(f"{curve['family']}, {curve['policy']}: {curve['verdict']}")
    lost = sum(trial["outcome"] == "unavailable" for trial in report["trials"])
    if lost:
        say(f"{lost} trials are left out, because the model was unavailable.")
    if report["model"] == "scripted":
        say("These figures come from a scripted model. They show what each policy keeps in reach.")


def _row(curve: dict[str, Any], point: dict[str, Any]) -> list[object]:
    low, high = point["interval"]
    return [
        curve["family"],
        curve["policy"],
        point["length"],
        f"{point['right']}/{point['trials']}",
        f"{low:.0%}-{high:.0%}",
        percent(point["in_view"]),
        round(point["tokens"]),
        "-" if point["cost"] is None else f"${point['cost']:.4f}",
    ]


def _own_tables(file: str) -> dict[str, Any]:
    names = vars(load_python(Path(file).resolve()))
    own: dict[str, Any] = {name: names[name] for name in ("FAMILIES", "POLICIES") if name in names}
    if not own or not all(isinstance(table, Mapping) for table in own.values()):
        raise InvalidInput(f"{file} must set FAMILIES or POLICIES to a dict, by name.")
    return own


def _chosen(kind: str, names: tuple[str, ...], built_in: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are named, or else the file's, or else the built-in ones."""
    known = {**built_in, **own}
    for name in names:
        if name not in known:
            raise InvalidInput(f"There is no {kind} {name!r}. There are: {', '.join(known)}.")
    return {name: known[name] for name in names or own or built_in}
