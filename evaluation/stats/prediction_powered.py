"""Prediction-powered inference with a tuned weight (PPI++: Angelopoulos, Duchi and Zrnic, 2023).

Judges score N items, and people rate a random sample of them. With y people's ratings and f the
judges' scores, a mean is estimated as

    mean of y in the sample + b · (mean of f over all items - mean of f in the sample).

The last factor has expectation 0, so any slope b removes the judges' bias; b is tuned for the
least variance. The paper's weight is λ = b (1 - n/N), for n rated items, and lies in [0, 1].
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from evaluation.stats.crossed import MIN_VARIANCE_RATIO, CrossedDesign, combine_variance_components
from evaluation.stats.estimate import VARIANCE_EPSILON, Codes, Floats, encode_labels

# A smaller stratum is centred on the overall mean, since its own mean would absorb its residuals.
MIN_STRATUM_SIZE = 5
MIN_RESIDUAL_DEGREES_OF_FREEDOM = 3
# A sample in which a judge makes no error does not show that it makes none. The variance is at
# least that of this many errors of one scale point, which approximates the rule of three.
MIN_ERROR_COUNT = 2
# Annotators' leniency cancels in a difference, so its variance often meets the floor of
# `CrossedDesign`. At `MIN_VARIANCE_RATIO`, five annotators' intervals would cover 98%.
DIFFERENCE_MIN_VARIANCE_RATIO = 0.2


@dataclass(frozen=True)
class AssistedFit:
    value: float
    variance: float
    degrees_of_freedom: float
    judge_weights: Floats
    """λ for each judge."""
    residual_variance: float
    """The part of `variance` that is inversely proportional to the number of rated items."""
    reducible_variance: float
    """`variance` without the annotators' part."""


class AssistedDesign:
    """A weighted sum over N items, of which a sample has n judgments by people.

    `question`, `stratum` and `weights` have shape (N,). Weights sum to 1 for a mean; for a
    difference they sum to 1 on one side and -1 on the other, and no stratum spans both. The sample
    is random within each stratum and has an item of each. `item` indexes the N items; it and
    `annotator` have shape (n,). For a mean over a subset, `is_member`, of shape (n,), marks the
    judgments that are in it; only they count as degrees of freedom.
    """

    def __init__(
        self,
        question: Codes,
        stratum: Codes,
        weights: Floats,
        item: Codes,
        annotator: Codes,
        is_member: np.ndarray | None = None,
    ) -> None:
        self._question, self._stratum = encode_labels(question), encode_labels(stratum)
        self._weights, self._item = weights, item
        judgment_counts = np.bincount(item, minlength=len(weights))
        self._is_rated = judgment_counts > 0
        self.rated_count = int(self._is_rated.sum())
        self._totals = np.bincount(self._stratum, weights)
        self._rated_totals = np.bincount(self._stratum, weights * self._is_rated)
        self._sample_stratum, self._sample_question = self._stratum[item], self._question[item]
        # Each judgment's weight among all items, and in the sample that represents its stratum.
        self._own_weights = (weights / np.maximum(judgment_counts, 1))[item]
        expansion = self._totals / self._rated_totals
        self._sample_weights = self._own_weights * expansion[self._sample_stratum]
        self._side = encode_labels(self._totals < 0)
        self._min_ratio = DIFFERENCE_MIN_VARIANCE_RATIO if self._side.any() else MIN_VARIANCE_RATIO
        self._is_centred = np.bincount(self._stratum, self._is_rated) >= MIN_STRATUM_SIZE
        self._mean_count = max(int(self._is_centred.sum()), int(self._side.max()) + 1)
        self._unrated_weights = weights * ~self._is_rated
        self._unrated_fraction = float(np.abs(self._unrated_weights).sum() / np.abs(weights).sum())
        self._unrated_question_count = np.count_nonzero(
            np.bincount(self._question, ~self._is_rated)
        )
        self._crossed = CrossedDesign(
            self._sample_question, annotator, np.abs(self._sample_weights)
        )
        member_items = np.unique(item if is_member is None else item[is_member])
        self._member_count = len(member_items)
        self.question_count = len(np.unique(self._question[member_items]))
        item_weights = np.bincount(item, self._sample_weights)
        self._error_variance = float(item_weights @ item_weights) / self.rated_count

    def fit_estimate(self, values: Floats, scores: Floats) -> AssistedFit:
        """Return the estimate from people's `values`, shape (n,), and `scores`, shape (N, judges).

        Without judges it is the stratified mean of `values`. The variance adds that of the sample's
        y - λf under crossed effects of questions and annotators, that of the unrated items' λf by
        question, and their covariance on shared questions.
        """
        slopes = self._tune_slopes(values, scores)
        predictions = scores @ slopes
        sample_predictions = predictions[self._item]
        predicted_totals = np.bincount(self._stratum, self._weights * predictions)
        stratum_means = (
            self._compute_sample_means(values - sample_predictions)
            + predicted_totals / self._totals
        )
        offsets = (stratum_means - self._pool_strata(stratum_means)) * self._is_centred
        centred_predictions = self._centre(sample_predictions)
        residual_influence = self._sample_weights * (self._centre(values) - centred_predictions)
        influence = residual_influence + self._own_weights * (
            centred_predictions + offsets[self._sample_stratum]
        )
        unrated_variance = self._estimate_unrated_variance(predictions, offsets, influence)

        squares = self._crossed.compute_sums_of_squares(influence)
        sample_variance, degrees_of_freedom = self._crossed.estimate_variance(
            squares, self._min_ratio
        )
        if self._member_count < self.rated_count:
            degrees_of_freedom = np.minimum(degrees_of_freedom, max(self.question_count - 1, 1))
        judge_weights = slopes * self._unrated_fraction
        inflation = self._compute_inflation(int(np.count_nonzero(slopes)))
        min_variance = MIN_ERROR_COUNT * self._error_variance * judge_weights.sum() ** 2

        def adjust_variance(variance: float) -> float:
            return float(max(inflation * variance, min_variance))

        variance, degrees_of_freedom = combine_variance_components(
            np.array([adjust_variance(float(sample_variance)), unrated_variance]),
            np.array([degrees_of_freedom, max(self._unrated_question_count, degrees_of_freedom)]),
            0.0,
        )
        residual_squares = self._crossed.compute_sums_of_squares(residual_influence)
        return AssistedFit(
            float(self._totals @ stratum_means),
            float(variance),
            float(degrees_of_freedom),
            judge_weights,
            adjust_variance(self._crossed.estimate_reducible_variance(residual_squares)),
            adjust_variance(self._crossed.estimate_reducible_variance(squares)) + unrated_variance,
        )

    def _tune_slopes(self, values: Floats, scores: Floats) -> Floats:
        """Return b, by least squares on the questions' weighted totals, with each λ in [0, 1]."""
        judge_count = scores.shape[1]
        slopes = np.zeros(judge_count)
        degrees_of_freedom = min(self.question_count - 1, self._member_count - self._mean_count)
        if (
            not judge_count
            or not self._unrated_fraction
            or degrees_of_freedom - judge_count < MIN_RESIDUAL_DEGREES_OF_FREEDOM
        ):
            return slopes
        target, *columns = (
            np.bincount(self._sample_question, self._sample_weights * self._centre(column))
            for column in (values, *scores[self._item].T)
        )
        totals, max_slope = np.column_stack(columns), 1 / self._unrated_fraction
        is_varying = (totals**2).sum(axis=0) > VARIANCE_EPSILON
        if not is_varying.any():
            return slopes
        if judge_count > 1:
            slopes[is_varying] = lsq_linear(totals[:, is_varying], target, (0, max_slope), "bvls").x
            return slopes
        slopes = target @ totals / (columns[0] @ columns[0])
        if len(self._totals) == 1:
            # The paper's estimator takes the variance of f from all items, not from the sample.
            slopes *= scores[self._is_rated].var() / scores.var(ddof=1)
        return slopes.clip(0, max_slope)

    def _estimate_unrated_variance(
        self, predictions: Floats, offsets: Floats, sample_influence: Floats
    ) -> float:
        """Return the unrated items' variance, plus twice their covariance with the sample."""
        if not self._unrated_fraction:
            return 0.0
        unrated_totals = self._totals - self._rated_totals
        means = np.bincount(self._stratum, self._unrated_weights * predictions) / np.where(
            unrated_totals**2 > VARIANCE_EPSILON, unrated_totals, 1
        )
        totals = np.bincount(
            self._question, self._unrated_weights * (predictions + (offsets - means)[self._stratum])
        )
        covariance = totals[self._sample_question] @ sample_influence
        return float(totals @ totals + 2 * max(covariance, 0))

    def _compute_inflation(self, slope_count: int) -> float:
        """Return the factor for fitted means and slopes: residuals shrink, and slopes add noise."""
        degrees_of_freedom = max(self._member_count - self._mean_count - slope_count, 1)
        slope_noise = slope_count / max(self.question_count - slope_count - 2, 1)
        # `CrossedDesign` has already corrected for one mean of all rated items.
        shrinkage = degrees_of_freedom / self._member_count
        return (1 - 1 / self.rated_count) / shrinkage * (1 + slope_noise)

    def _compute_sample_means(self, values: Floats) -> Floats:
        return np.bincount(self._sample_stratum, self._sample_weights * values) / self._totals

    def _pool_strata(self, means: Floats) -> Floats:
        """Return, for each stratum, the mean of all strata on its side."""
        return np.bincount(self._side, np.abs(self._totals) * means)[self._side]

    def _centre(self, values: Floats) -> Floats:
        means = self._compute_sample_means(values)
        centres = np.where(self._is_centred, means, self._pool_strata(means))
        return values - centres[self._sample_stratum]
