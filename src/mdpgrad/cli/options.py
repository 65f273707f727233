"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str, Argument(help="A built-in model such as cliff-walk, or gym:Taxi-v4.", show_default=False)
]
Discount = Annotated[float | None, Option(help="From 0 to 1. Built-in models have a default.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting of the model, such as slip=0.1."),
]
Json = Annotated[bool, Option("--json", help="Print the whole result as one JSON object.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Save a picture: .png, .pdf or .svg.")]
Output = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="FILE", help="Save the result: .csv, .tsv, .parquet or .xlsx."
    ),
]
