"""Arguments that several commands share."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from survsweep.core.errors import InputError

NameArgument = Annotated[str, typer.Argument(help="The sweep's name.")]
RootOption = Annotated[Path, typer.Option(help="The directory in which sweeps are stored.")]
DEFAULT_ROOT = Path("mlruns")
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="An exported model/ directory.")]
OutputOption = Annotated[Path | None, typer.Option(help="The CSV file to write; by default, standard output.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite the output, even if it was edited or written by something else.")
]
PluginsOption = Annotated[Path | None, typer.Option(help="The directory with your custom steps, if the model has any.")]
SweepArguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[RECIPE] [KEY=VALUE]...", help="A recipe's name or file, and settings that override it."),
]


def split_recipe_and_overrides(arguments: list[str] | None) -> tuple[str | None, list[str]]:
    """Return the recipe, if the first argument is one, and the remaining arguments."""
    if arguments and ("=" not in arguments[0] or (arguments[0].endswith(".yaml") and Path(arguments[0]).is_file())):
        _check_recipe_argument(arguments[0])
        return arguments[0], arguments[1:]
    return None, arguments or []


def _check_recipe_argument(recipe: str) -> None:
    """Raise InputError unless `recipe` names a recipe, which takes precedence over a directory of the same name."""
    from survsweep.config.locations import find_recipe

    try:
        find_recipe(recipe)
    except InputError:
        if not Path(recipe).is_dir():
            raise
        if (config := Path(recipe, "config.yaml")).is_file():
            raise InputError(f"'{recipe}' is a directory. To run its recipe, pass {shlex.quote(str(config))}") from None
        settings = shlex.join(["dataset=folder", f"dataset.path={recipe}"])
        raise InputError(f"'{recipe}' is a directory, not a recipe. To read its tables, pass {settings}") from None
