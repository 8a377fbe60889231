"""Which rows train each fold's model, and which calibrate it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.utils import check_random_state

Split: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(frozen=True)
class _StratifiedGroups:
    """Shuffles the groups itself: before 1.8, scikit-learn loses their strata when it does."""

    folds: int
    shuffle: bool
    random_state: Any

    def split(self, X: Any, y: Any, groups: Any) -> Any:
        distinct, codes = np.unique(groups, return_inverse=True)
        shuffled = check_random_state(self.random_state).permutation(len(distinct))[codes]
        return model_selection.StratifiedGroupKFold(self.folds).split(X, y, shuffled)


# By whether they stratify, and whether they keep groups apart.
_K_FOLDS = {
    (False, False): model_selection.KFold,
    (False, True): model_selection.GroupKFold,
    (True, False): model_selection.StratifiedKFold,
    (True, True): _StratifiedGroups,
}
_HOLD_OUTS = {
    (False, False): model_selection.ShuffleSplit,
    (False, True): model_selection.GroupShuffleSplit,
    (True, False): model_selection.StratifiedShuffleSplit,
    (True, True): model_selection.GroupShuffleSplit,
}


def is_own(cv: Any) -> bool:
    """Tell whether the choice of splitter is left to the estimator."""
    return cv is None or isinstance(cv, Integral)


def splitter(
    cv: Any, size: float | None, seed: Any, *, most_folds: int, stratified: bool, grouped: bool
) -> Any:
    if cv is not None and size is not None:
        raise ValueError("found both `calibration_size` and `cv`; give only one")
    if not is_own(cv):
        return model_selection.check_cv(cv)
    # Rows often come sorted, and a fold must resemble new rows, so folds are always shuffled.
    seed = 0 if seed is None else seed
    if size is not None:
        return _HOLD_OUTS[stratified, grouped](1, test_size=size, random_state=seed)
    folds = max(2, min(5, most_folds)) if cv is None else cv
    return _K_FOLDS[stratified, grouped](folds, shuffle=True, random_state=seed)


def checked(splits: Any, rows: int) -> list[Split]:
    positions = np.arange(rows)
    found = [(positions[train], positions[held_out]) for train, held_out in splits]
    if any(np.isin(held_out, train).any() for train, held_out in found):
        raise ValueError(
            "`cv` puts rows in both the training and the calibration part of a split; "
            "use a splitter that keeps them apart"
        )
    largest = max((len(held_out) for _, held_out in found), default=0)
    if largest < (5 if len(found) > 10 else 2):
        raise ValueError(
            f"`cv` leaves at most {largest} sample(s) to each fold's calibrator, which can learn "
            "nothing from so few; use a few large folds, such as `cv=5`"
        )
    return found
