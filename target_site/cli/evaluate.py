import json
from typing import TYPE_CHECKING

import typer

from shared.console import options
from shared.console.frame import SOME_CASES_FAILED, new_app
from shared.console.messages import listing, note, say

if TYPE_CHECKING:
    from target_site.evaluation import Evaluation

app = new_app()


@app.command()
def evaluate(
    model: options.ModelFile = None,
    data: options.Data = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    report: options.Report = None,
    shareable_report: options.ShareableReport = None,
    columns: options.Columns = None,
    mapping: options.LabelMap = None,
    hu_offset: options.HuOffset = None,
    device: options.Device = "auto",
) -> None:
    """Score a model against this site's labels.

    Example: target-site evaluate --model adapted.pt --data scans --labels labels.csv
    """
    from target_site import evaluation
    from target_site.evaluation import summary

    result = evaluation.evaluate(
        model,
        data,
        labels,
        columns=columns or (),
        mapping=mapping or (),
        hu_offset=hu_offset,
        device=device,
    )
    if as_json:
        say(json.dumps(summary.as_json(result), indent=2))
    else:
        _summarise(result)
    if left_out := result.labels.left_out:
        (note if as_json else say)(f"Left out:\n{listing(left_out)}")
    if report or shareable_report:
        from target_site.reports import evaluation_report, write_report

        write_report(evaluation_report(result), report, shareable_report)
    if result.labels.failed:
        raise typer.Exit(SOME_CASES_FAILED)


def _summarise(result: "Evaluation") -> None:
    from shared.report.scoring import as_text, class_table, confusion_table
    from target_site.evaluation.summary import group_table, overview_table, verdict

    found = verdict(result)
    tables = [overview_table(result), class_table(result.overall), confusion_table(result.overall)]
    if result.groups:
        tables.append(group_table(result))
    say("\n\n".join(["\n".join([found.headline, *found.lines]), *map(as_text, tables)]))
