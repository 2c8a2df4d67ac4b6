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
    model: str, families: tuple[str, ...], policies: tuple[str, ...], file: str | None, lengths: str,
    parallel: int, out: Path, yes: bool, as_json: bool, **sizes: int,
) -> None:  # fmt: skip
    """Plot success and cost against the length of a task. It says what it will spend, and asks first."""
    from holdall.evals import FAMILIES, POLICIES, Horizon, ScriptedReader

    own, numbers = _own(file) if file else {}, lengths.replace(",", " ").split()
    if not all(number.isdecimal() for number in numbers):
        raise InvalidInput(f"--lengths takes numbers, as in 4,8,16, not {lengths!r}.")
    if out.exists() and any(out.iterdir()):
        raise InvalidInput(f"{out} is not empty. Name another folder with --out.")
    study = Horizon(
        ScriptedReader() if model == "scripted" else model_named(model),
        families=_chosen("family", families, FAMILIES, own.get("FAMILIES", {})),
        policies=_chosen("policy", policies, POLICIES, own.get("POLICIES", {})),
        lengths=[*map(int, numbers)],
        **sizes,
    )
    calls, usage = study.estimate()
    price = f"about ${usage.cost:,.2f} without caching or reasoning" if usage.cost else "at a price that is not known"
    price = "for nothing: the model is scripted" if model == "scripted" else price
    say(f"About {calls:,} model calls and {usage.input:,} input tokens, {price}.", err=True)
    if not (yes or model == "scripted" or (can_ask() and click.confirm("Start?", err=True))):
        raise InvalidInput("Nothing was started. Give --yes to start without asking.")
    (say_json if as_json else _show)(_run(study, parallel, out))


def _run(study: "Horizon", parallel: int, out: Path) -> dict[str, Any]:
    from holdall.evals import chart

    done: list[Trial] = []
    try:
        with (
            closing(study.run(parallel, out / "trials")) as trials,
            click.progressbar(trials, study.size, "Trials", file=sys.stderr, show_pos=True) as bar,
        ):
            done.extend(bar)
    finally:  # what was paid for is kept, also after an interrupt
        report = study.report(done)
        if done:
            (out / "results.json").write_text(json.dumps(report, indent=1), "utf-8")
            (out / "horizon.svg").write_text(chart(report), "utf-8")
            say(f"Wrote {len(done)} of {study.size} trials to {out}/results.json and {out}/horizon.svg", err=True)
        else:  # so that the same command can be given again, with the key or the model put right
            shutil.rmtree(out / "trials", ignore_errors=True)
    return report


def _show(report: dict[str, Any]) -> None:
    rows = [
        (
            *(curve["family"], curve["policy"], point["length"], f"{point['right']}/{point['trials']}"),
            "{:.0%}-{:.0%}".format(*point["interval"]),
            "-" if point["in_view"] is None else f"{point['in_view']:.0%}",
            round(point["tokens"]),
            "-" if point["cost"] is None else f"${point['cost']:.4f}",
        )
        for curve in report["curves"]
        for point in curve["points"]
    ]
    say_table(("Family", "Policy", "Length", "Right", "Interval", "In view", "Tokens", "Cost"), rows)
    say()
    for curve in report["curves"]:
        say(f"{curve['family']}, {curve['policy']}: {curve['verdict']}")
    if lost := sum(trial["outcome"] == "unavailable" for trial in report["trials"]):
        say(f"{lost} trials are left out, because the model was unavailable.")
    if report["model"] == "scripted":
        say("These figures come from a scripted model. They show what each policy keeps in reach.")


def _own(file: str) -> dict[str, Any]:
    names = vars(load_python(Path(file).resolve()))
    own: dict[str, Any] = {name: names[name] for name in ("FAMILIES", "POLICIES") if name in names}
    if not own or not all(isinstance(table, Mapping) for table in own.values()):
        raise InvalidInput(f"{file} must set FAMILIES or POLICIES to a dict, by name.")
    return own


def _chosen(kind: str, names: tuple[str, ...], built_in: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are named, or else the file's, or else the built-in ones."""
    known = {**built_in, **own}
    if unknown := [name for name in names if name not in known]:
        raise InvalidInput(f"There is no {kind} {unknown[0]!r}. There are: {', '.join(known)}.")
    return {name: known[name] for name in names or own or built_in}
