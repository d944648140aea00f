"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from shared.names import Modality, RecipeName

Data = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Folder of scans. Default: the site's settings file, else ./data."
    ),
]
Labels = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Label sheet, CSV or XLSX. Default: DIR/labels.csv, else class folders.",
    ),
]
ModalityName = Annotated[
    Modality | None,
    typer.Option("--modality", case_sensitive=False, help="Needed for PNG, JPEG and TIFF."),
]
HuOffset = Annotated[
    int | None,
    typer.Option(metavar="N", help="What was added to Hounsfield units in 16-bit PNG or TIFF."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=HEADER",
        help="Name a column of the label sheet, as in label=Finding. Repeatable.",
    ),
]
LabelMap = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="LABEL=CLASS",
        help="Read a label as a class, as in 1=covid; LABEL= drops it. Also takes a mapping file, "
        "or nih-chestxray14. Repeatable.",
    ),
]
Recipe = Annotated[
    RecipeName, typer.Option(help="default is ours, paper is CP3Net as published, shot is SHOT++.")
]
Freeze = Annotated[
    bool | None,
    typer.Option(
        "--freeze/--no-freeze",
        help="Leave the backbone as it is, which is far faster. Default: as the recipe says.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Device = Annotated[
    str, typer.Option(metavar="D", help="cpu, cuda or cuda:N; auto takes a GPU if there is one.")
]
Epochs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Passes over the cases.")]
Steps = Annotated[int | None, typer.Option(min=1, metavar="N", help="Updates, in place of epochs.")]
BatchSize = Annotated[int | None, typer.Option(min=2, metavar="N", help="Cases in each update.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="One seed gives one result.")]
Report = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", dir_okay=False, help="Write an HTML report, which shows patients."
    ),
]
ShareableReport = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, help="Write an HTML report of aggregates alone."),
]
ModelFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A source or adapted bundle. Default: the approved one."),
]
