"""Fills in `scored_on` for evaluations from releases 0.1.0 and 0.2.0, which stored only a phrase."""

from backprop import v1 as pb

_BY_PHRASE = {
    "training rows": pb.SCORED_ON_TRAINING_ROWS,
    "a sample of the training rows": pb.SCORED_ON_TRAINING_ROWS,
    "validation rows": pb.SCORED_ON_VALIDATION_ROWS,
    "validation rows inside the period": pb.SCORED_ON_VALIDATION_ROWS,
    "validation table": pb.SCORED_ON_VALIDATION_TABLE,
    "rows of new entities": pb.SCORED_ON_NEW_ENTITIES,
    "rows of new entities inside the period": pb.SCORED_ON_NEW_ENTITIES,
    "the latest period": pb.SCORED_ON_LATER_ROWS,
    "later periods": pb.SCORED_ON_LATER_ROWS,
}


def add_scored_on(evaluation: pb.Evaluation) -> None:
    for each in (evaluation, *evaluation.others):
        if not each.scored_on and each.rows in _BY_PHRASE:
            each.scored_on = _BY_PHRASE[each.rows]
