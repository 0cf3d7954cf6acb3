"""`predict` and `explain`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from survsweep.cli.console import print_message, print_table
from survsweep.cli.options import ForceOption, ModelArgument, OutputOption, PluginsOption
from survsweep.cli.output_files import OutputFiles
from survsweep.cli.progress_bar import open_progress_bar
from survsweep.core.errors import InputError

DataArgument = Annotated[
    Path, typer.Argument(help="A directory of tables, or one table, in any form that a sweep reads.")
]
SettingsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[dataset.KEY=VALUE]...", help="How to read the data, as in dataset.time_unit=months."),
]
PlotOption = Annotated[Path | None, typer.Option(help="The plot to write; by default, a .png beside --out.")]
OtherPlatformOption = Annotated[
    bool,
    typer.Option("--other-platform", help="Rescale each feature within this cohort, and allow many to be missing."),
]


def predict(
    model: ModelArgument,
    data: DataArgument,
    settings: SettingsArgument = None,
    out: OutputOption = None,
    time: Annotated[
        list[float] | None,
        typer.Option(help="Give survival at this many days; can be repeated. By default 1, 3 and 5 years."),
    ] = None,
    other_platform: OtherPlatformOption = False,
    plot: PlotOption = None,
    force: ForceOption = False,
    plugins: PluginsOption = None,
    root: Annotated[
        Path | None,
        typer.Option(help="The root of the sweep that fitted the model, to recognise its training patients."),
    ] = None,
) -> None:
    """Score new patients. If they have outcomes, also validate the model on them."""
    outputs = OutputFiles("predict", out, force, plot)
    from survsweep.api.models import load_model
    from survsweep.inference.validation import ValidationUnavailableError

    loaded = load_model(model, plugins=plugins, root=root)
    patients = loaded.read(data, other_platform=other_platform, settings=_parse_dataset_settings(settings))
    if patients.cohort.known_outcome is not None:
        outputs.check_plot()
    outputs.write_table(loaded.predict(patients, times=time))
    try:
        validation = loaded.validate(patients, times=time, plot=outputs.plot, force=force)
    except ValidationUnavailableError as reason:
        print_message(str(reason))
        outputs.remove_stale_plot()
        return
    print(validation, file=sys.stdout if out and out.is_file() else sys.stderr)
    if outputs.plot:
        print_message(f"Drew the risk groups' Kaplan-Meier curves in {outputs.plot}")


def explain(
    model: ModelArgument,
    data: DataArgument,
    settings: SettingsArgument = None,
    out: OutputOption = None,
    patient: Annotated[
        list[str] | None,
        typer.Option(help="Write this patient's attributions instead of the cohort's; can be repeated."),
    ] = None,
    each_patient: Annotated[bool, typer.Option("--each-patient", help="Write every patient's attributions.")] = False,
    other_platform: OtherPlatformOption = False,
    plot: PlotOption = None,
    force: ForceOption = False,
    plugins: PluginsOption = None,
) -> None:
    """Attribute risks to the genes, CNVs and covariates behind them."""
    outputs = OutputFiles("explain", out, force, plot)
    outputs.check_plot()
    from survsweep.api.models import load_model

    loaded = load_model(model, plugins=plugins)
    patients = loaded.read(data, other_platform=other_platform, settings=_parse_dataset_settings(settings))
    with open_progress_bar(transient=True) as on_progress:
        explanation = loaded.explain(patients, samples=patient, plot=outputs.plot, force=force, on_progress=on_progress)
    outputs.write_table(explanation.patients() if patient or each_patient else explanation.features())
    if out and out.is_file():
        print_table(["block", "share"], ([block, f"{share:.1%}"] for block, share in explanation.blocks().to_numpy()))
    if outputs.plot:
        print_message(f"Drew the leading features in {outputs.plot}")


def _parse_dataset_settings(arguments: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if arguments:
        from survsweep.config.overrides import parse_overrides, set_nested_value

        for override in parse_overrides(arguments):
            if not override.key.startswith("dataset."):
                raise InputError(
                    f"Only dataset settings apply here, such as dataset.time_unit. '{override.key}' doesn't."
                )
            set_nested_value(settings, override.path[1:], override.value)
    return settings
