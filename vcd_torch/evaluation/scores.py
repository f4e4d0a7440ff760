"""All measures of one set of predictions, as one record."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vcd_torch.evaluation import metrics
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.tables import Table


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A measure is `None` where it is undefined: all that need times are, for a list of pairs."""

    segment_ap: float | None = None
    pair_ap: float | None = None
    vcsl_precision: float | None = None
    vcsl_recall: float | None = None
    vcsl_f: float | None = None
    precision: float | None = None
    recall: float | None = None
    location_accuracy: float | None = None
    boundary_error_seconds: float | None = None
    copies: int
    predictions: int
    false_alarms: int | None = None
    notes: list[str] = field(default_factory=list)
    """What a reader should know about how the files were taken."""

    def table(self) -> Table:
        rows = [(name, value) for name, value in vars(self).items() if name != "notes"]
        return Table("scores", "Scores", ("measure", "value"), rows)


def score_copies(truth: Sequence[Copy], predictions: Sequence[Copy], *, timed: bool = True) -> Scores:
    pair_ap = metrics.average_precision(metrics.pair_curve(truth, predictions)) if truth else None
    if not timed:
        return Scores(pair_ap=pair_ap, copies=len(truth), predictions=len(predictions))
    detections = metrics.count_detections(truth, predictions)
    vcsl_precision, vcsl_recall, vcsl_f = metrics.vcsl_overlap(truth, predictions)
    return Scores(
        segment_ap=metrics.average_precision(metrics.segment_curve(truth, predictions)) if truth else None,
        pair_ap=pair_ap,
        vcsl_precision=vcsl_precision,
        vcsl_recall=vcsl_recall,
        vcsl_f=vcsl_f,
        precision=detections.precision,
        recall=detections.recall,
        location_accuracy=detections.location_accuracy,
        boundary_error_seconds=detections.boundary_error,
        copies=len(truth),
        predictions=len(predictions),
        false_alarms=detections.false_alarms,
    )
