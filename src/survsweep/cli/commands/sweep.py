"""`sweep` and `inspect`."""

import json
import textwrap
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from survsweep.cli.console import print_message
from survsweep.cli.options import SweepArguments, split_recipe_and_overrides
from survsweep.config.locations import list_config_files

if TYPE_CHECKING:
    from survsweep.api.sweeps import Settings

_MAIN_SETTINGS = {
    "name=NAME": "The sweep to start or resume",
    "dataset=folder dataset.path=DIR": "Your tables, or dataset=tcga_gbm",
    "model=A,B": "The models to compare",
    "model.STEP.KEY=VALUE": "Fix a value, or search a,b or interval(a,b)",
    "search=tpe": "Or gp, random, grid, none",
    "search.trials=20": "Trials for each stage",
    "search.objective=c_index": "The metric to optimise",
    "evaluation.splits=5": "Outer train and test splits",
    "evaluation.folds=5": "Inner folds",
    "trainer.KEY=VALUE": "An argument of Lightning's Trainer",
    "launcher=local": "Or slurm, ray",
    "workers=N seed=0 device=auto": "Processes, random seed, cpu or cuda",
    "root=mlruns plugins=DIR": "Where sweeps and custom models are",
}


def format_help_epilog() -> str:
    """Return the lists of models and main settings for `sweep --help`."""
    models = textwrap.fill(", ".join(list_config_files("model")), 76, initial_indent="  ", subsequent_indent="  ")
    settings = "\n".join(f"  {example:<33}{description}" for example, description in _MAIN_SETTINGS.items())
    return f"\b\nModels:\n{models}\n\n\b\nMain settings (--cfg job prints all):\n{settings}"


def sweep(
    arguments: SweepArguments = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check everything, show the plan, and estimate time and memory.")
    ] = False,
    config_kind: Annotated[
        Literal["job"] | None, typer.Option("--cfg", "-c", help="Print the composed config as YAML, and run nothing.")
    ] = None,
    multirun: Annotated[
        bool, typer.Option("--multirun", "-m", help="Run a sweep for each combination of values, as in seed=0,1.")
    ] = False,
) -> None:
    """Start a sweep, or resume the one with the same name.

    With no arguments, it runs a demo on a simulated cohort. For your own tables:

    \b
        survsweep sweep name=gbm dataset=folder dataset.path=data/gbm
            model=saesurv,clinical_cox search.trials=20 evaluation.splits=5
    """
    from survsweep.api import sweeps

    recipe, overrides = split_recipe_and_overrides(arguments)
    combinations: list[Settings] = [*sweeps.expand_multirun(overrides, recipe)] if multirun else [overrides]
    if config_kind:
        print("---\n".join(sweeps.format_config(settings, recipe) for settings in combinations), end="")
    elif dry_run:
        for settings in combinations:
            _print_dry_run(settings, recipe)
    elif sum(not _run_sweep(settings, recipe) for settings in combinations):
        raise typer.Exit(1)


def _print_dry_run(settings: Settings, recipe: str | None) -> None:
    from survsweep.api import sweeps
    from survsweep.cli import summaries

    planned = sweeps.plan(settings, recipe)
    summaries.print_dataset_summaries(planned)
    print_message(f"Sweep '{planned.name}' would be stored in {planned.root}")
    summaries.print_plan(planned)
    print_message("Timing one fit of each model...")
    print(summaries.format_estimate(sweeps.estimate_resources(planned)))


def _run_sweep(settings: Settings, recipe: str | None) -> bool:
    """Run one sweep and print its results. Return whether every job succeeded."""
    from survsweep.api import exports, queries, sweeps
    from survsweep.cli import progress, summaries

    results = sweeps.sweep(settings, recipe, watch=progress.show_progress)
    summaries.print_results(results)
    if failures := queries.get_sweep_status(results.sweep).failures:
        summaries.print_failures(failures)
        return False
    print_message(f"Compare the runs:  {results.sweep.format_command('ui')}")
    if results.sweep.spec.evaluation.final:
        print_message(f"Export a model:    {exports.suggest_export_command(results.sweep)}")
    return True


def inspect(
    arguments: SweepArguments = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, a line for each dataset.")] = False,
) -> None:
    """Show the patients, outcome, covariates and blocks that a dataset loads as, without training."""
    from survsweep.api import sweeps
    from survsweep.cli.summaries import format_dataset_summary

    recipe, overrides = split_recipe_and_overrides(arguments)
    for label, dataset in sweeps.inspect(overrides, recipe).items():
        if as_json:
            summary = {"dataset": label} | dataset.account.model_dump() | {"categories": dataset.categories}
            print(json.dumps(summary | {"dropped_ids": dataset.dropped, "unread_files": dataset.unread_files}))
        else:
            print(format_dataset_summary(label, dataset.account, dataset))
