"""A judge's values beside people's on the same items, in one form for every kind of work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evaluation.report_data import ReportData
from evaluation.report_data.judges import WRITING_OUTCOMES
from evaluation.report_data.marks import LEVELS
from evaluation.tables.cells import group_rows

PAIR_COLUMNS = ["item", "question", "x", "y", "weight"]
SIDE_LABELS = {1: "a", 0: "tie", -1: "b"}
YES_NO_LABELS = {0: "no", 1: "yes"}


@dataclass(frozen=True)
class Measure:
    """A criterion, preferences, an answerability level, or the outcome of writing."""

    name: str
    kind: str
    span: float
    """From the lowest value to the highest."""
    labels: Mapping[int, str]
    """The name of each value, unless the values are scores."""

    @property
    def is_nominal(self) -> bool:
        return self.kind == "writing"

    def format_value(self, value: float) -> str:
        return self.labels.get(value, f"{value:z.3g}")  # type: ignore[call-overload]


@dataclass(frozen=True)
class Comparison:
    """One judge against people or, if `judge` is None, people against each other."""

    measure: Measure
    judge: str | None
    judgments: pd.DataFrame
    """The judgments to assess: `item`, `question`, `value`, `copies` and their sheet's columns."""
    people: pd.DataFrame
    """People's judgments of the same items."""

    @property
    def item_count(self) -> int:
        return int(self.judgments.drop_duplicates("item")["copies"].sum())

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Each assessed value `x` with each other person's value `y`. Items weigh their copies."""
        # Equal values are counted and not joined, as an item may have a hundred judgments.
        x_counts, y_counts = (
            frame.groupby(["item", "value"]).size().rename_axis(["item", axis]).reset_index()
            for frame, axis in [(self.judgments, "x"), (self.people, "y")]
        )
        pairs = x_counts.merge(y_counts, on="item")
        is_own_value = (pairs["x"] == pairs["y"]) & (self.judge is None)
        pairs["count"] = pairs["0_x"] * (pairs["0_y"] - is_own_value)
        items = self.judgments.drop_duplicates("item")[["item", "question", "copies"]]
        pairs = pairs[pairs["count"] > 0].merge(items, on="item")
        totals = pairs.groupby("item")["count"].transform("sum")
        return pairs.assign(weight=pairs["copies"] * pairs["count"] / totals)[PAIR_COLUMNS]

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row for each item: the means `x` and `y`, and their pairs' mean `distance`, 0 to 1."""
        pairs = self.pairs
        difference = (pairs["x"] - pairs["y"]).abs()
        distance = difference > 0 if self.measure.is_nominal else difference / self.measure.span
        terms = pd.DataFrame({"x": pairs["x"], "y": pairs["y"], "distance": distance}, dtype=float)
        sums = terms.mul(pairs["weight"], axis=0).groupby(pairs["item"]).sum()
        items = self.judgments.drop_duplicates("item").join(sums, on="item")
        items[list(terms)] = items[list(terms)].div(items["copies"], axis=0).round(12)
        return items

    def mirror_sides(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame`, with each pair also in the other order, as the stored one is arbitrary.

        Files of chosen and rejected responses store every winner as `a`, which would make kappa 0.
        """
        if self.measure.kind != "preference":
            return frame
        mirrored = frame.rename(columns={"system": "opponent", "opponent": "system"})
        signed_columns = frame.columns.intersection(["x", "y", "length"])
        mirrored[signed_columns] = -mirrored[signed_columns]
        return pd.concat([frame, mirrored], ignore_index=True)


def iter_comparisons(report_data: ReportData) -> Iterator[Comparison]:
    """Yield each measure's judges by name, and then people on the items that any judge has."""
    if "judge_details" not in report_data.names:
        return
    for measure, judges, people in _iter_measures(report_data):
        if judges.empty:
            continue
        judges = judges[judges["item"].isin(people["item"])]
        people = people[people["item"].isin(judges["item"])]
        for name, judgments in group_rows(judges, "annotator"):
            yield Comparison(
                measure, name, judgments, people[people["item"].isin(judgments["item"])]
            )
        if len(repeated := people[people["item"].duplicated(keep=False)]):
            yield Comparison(measure, None, repeated, repeated)


def _iter_measures(report_data: ReportData) -> Iterator[tuple[Measure, pd.DataFrame, pd.DataFrame]]:
    """Yield each measure with the judges' judgments and people's."""

    def split_by_origin(*frames: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The first of `frames` has the judges' rows, and the last people's."""
        judges, people = frames[0], frames[-1]
        details = report_data["judge_details"]
        return (
            judges[judges["model_labelled"]].merge(details, "left", "judgment"),
            people[~people["model_labelled"]],
        )

    def read_sheets(name: str, **columns: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        judges = report_data[f"judge_{name}"]
        # Without a judge, people's judgments need not be read.
        frames = judges, report_data[name] if len(judges) else judges
        return split_by_origin(
            *(frame.assign(item=frame["subject"], copies=1, **columns) for frame in frames)
        )

    judges, people = read_sheets("ratings", value=pd.col("score"))
    judges["length"] = np.log1p(judges["characters"])
    criterion: Any
    for criterion in report_data["criteria"].itertuples():
        labels = YES_NO_LABELS if (criterion.low, criterion.high) == (0, 1) else {}
        yield (
            Measure(criterion.name, "rating", criterion.high - criterion.low, labels),
            judges[judges["criterion"] == criterion.key],
            people[people["criterion"] == criterion.key],
        )

    judges, people = read_sheets(
        "preferences",
        value=2 * pd.col("won") - 1,
        length=2 * pd.col("longer") - 1,
        system=pd.col("system_a"),
        opponent=pd.col("system_b"),
    )
    yield (
        Measure("preference", "preference", 2, SIDE_LABELS),
        judges.assign(chose_first=judges["chose_first"].fillna(_get_first_choices(judges))),
        people.assign(chose_first=_get_first_choices(people)),
    )

    marks = report_data["judge_marks"].astype({"value": float})
    for level in LEVELS:
        measure = Measure(level, "answerability", 1, YES_NO_LABELS)
        yield measure, *split_by_origin(marks[marks["level"] == level])

    writing = report_data["judge_writing"].assign(item=pd.col("subject"), copies=1)
    measure = Measure("writing", "writing", 1, dict(enumerate(WRITING_OUTCOMES)))
    yield measure, *split_by_origin(writing)


def _get_first_choices(preferences: pd.DataFrame) -> pd.Series:
    """Return 1 where the response shown first won, 0 where it lost, and otherwise NaN."""
    is_known = preferences["first"].notna() & (preferences["won"] != 0.5)
    return (preferences["won"] == preferences["first"]).astype(float).where(is_known)
