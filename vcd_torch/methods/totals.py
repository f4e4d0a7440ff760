"""Scores from 0 to 1 for the totals along alignments, which have no upper bound."""


def score_of(total: float, even: float) -> float:
    """`even` is the total that scores 0.5."""
    return total / (total + even)


def least_total(min_score: float, even: float) -> float:
    """The total that scores `min_score`."""
    return even * min_score / max(1 - min_score, 1e-9)
