import pickle
from operator import itemgetter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context, datasets
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import result

import polars_vennabers as va
from polars_vennabers.sklearn import VennAbersClassifier, VennAbersRegressor

X, Y = datasets.make_classification(200, 4, n_informative=4, n_redundant=0, random_state=0)
IRIS, SPECIES = datasets.load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[SPECIES]


def expected_failures(estimator):
    reason = "a weight adds no evidence, and so is not the same as repeating a row"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [VennAbersClassifier(LogisticRegression(), cv=2), VennAbersRegressor(Ridge(), cv=2)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_equals_the_procedure_by_hand():
    weights, cv = np.arange(200) % 3 + 1.0, KFold(3)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = VennAbersClassifier(pipeline, cv=cv, loss="brier", n_jobs=2).fit(X, Y, weights)
    folds, scores = [], {}
    for fold, (train, held_out) in enumerate(cv.split(X)):
        pipeline.fit(X[train], Y[train], logisticregression__sample_weight=weights[train])
        scores[fold] = pl.Series(pipeline.predict_proba(X)[:, 1])
        rows = pl.DataFrame({"score": scores[fold], "y": Y, "w": weights})[held_out]
        folds.append(rows.select(va.fit("score", "y", weight="w"), fold=fold))
    for calibrators in (pl.concat(folds), model.calibrators_):
        expected = result(pl.DataFrame(), va.predict_cross(scores, calibrators, loss="brier"))
        np.testing.assert_allclose(
            np.c_[model.predict_bounds(X), model.predict_proba(X)[:, 1]], expected
        )


class Spy(LogisticRegression):
    """Remembers its rows by the number in their first column."""

    def fit(self, X, y):
        self.seen_, self.scored_ = set(X[:, 0]), set()
        return super().fit(X[:, 1:], y)

    def predict_proba(self, X):
        self.scored_ |= set(X[:, 0])
        return super().predict_proba(X[:, 1:])


@pytest.mark.parametrize("options", [{}, {"calibration_size": 0.3}, {"cv": GroupKFold(3)}])
def test_no_group_is_both_trained_and_calibrated_on(options):
    groups = np.arange(200) // 10
    model = VennAbersClassifier(Spy(), **options).fit(np.c_[groups, X], Y, groups=groups)
    assert len(model.estimators_) == model.calibrators_.height
    assert all(spy.scored_ and not spy.scored_ & spy.seen_ for spy in model.estimators_)


def test_a_search_routes_groups_to_the_calibration_folds():
    groups = np.arange(200) // 10
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(VennAbersClassifier(Spy()), {"cv": [3]}, cv=GroupKFold(2), refit=True)
        search.fit(np.c_[groups, X], Y, groups=groups)
    assert not any(spy.scored_ & spy.seen_ for spy in search.best_estimator_.estimators_)


def test_a_frozen_model_is_not_refitted():
    inner = LogisticRegression().fit(X[:100], Y[:100])
    model = VennAbersClassifier(FrozenEstimator(inner)).fit(X[100:], Y[100:])
    scores = pl.DataFrame({"s": inner.predict_proba(X)[:, 1], "y": Y})
    expected = result(scores, va.predict("s", scores[100:].select(va.fit("s", "y"))))
    np.testing.assert_equal(model.predict_proba(X)[:, 1], expected["probability"].to_numpy())
    with pytest.raises(ValueError, match=r"labels \[2\]"):
        model.fit(X, Y + 1)


@pytest.mark.parametrize("wrap", [pl.DataFrame, pd.DataFrame])
def test_frames_reach_the_model_unchanged(wrap):
    frame = wrap({"a": IRIS[:, 2], "b": IRIS[:, 3], "note": ["text"] * 150})
    pipeline = make_pipeline(FunctionTransformer(itemgetter(["a", "b"])), LogisticRegression())
    model = pickle.loads(pickle.dumps(VennAbersClassifier(pipeline).fit(frame, pl.Series(NAMES))))
    assert model.score(frame, NAMES) > 0.9
    assert model.n_features_in_ == 3


def test_feature_names_are_the_models():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = VennAbersClassifier(LogisticRegression()).fit(frame, Y)
    assert model.feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize("inner", [RidgeClassifier(), LogisticRegression(max_iter=999)])
@pytest.mark.parametrize("method", ["ovo", "ovr"])
def test_a_class_missing_from_a_training_fold(inner, method):
    model = VennAbersClassifier(inner, cv=KFold(3), method=method).fit(
        sparse.csr_array(IRIS), NAMES
    )
    assert [len(fold.classes_) for fold in model.estimators_] == [2, 2, 2]
    np.testing.assert_allclose(model.predict_proba(IRIS).sum(axis=1), 1)
    assert hasattr(inner, model.response_method_)


def test_sorted_outcomes_are_shuffled_into_folds():
    x = np.linspace(0, 1, 500)[:, None]
    model = VennAbersRegressor(LinearRegression(), merge="midpoint").fit(x, x[:, 0])
    assert model.score(x, x[:, 0]) > 0.9
    lower, upper = model.predict_bounds(x).T
    assert (lower < upper).all()


def test_grid_search_over_the_whole_procedure():
    grid = {"estimator__C": [1e-9, 1], "calibration_size": [None, 0.3], "cv": [3]}
    search = GridSearchCV(
        VennAbersClassifier(LogisticRegression()),
        grid,
        cv=2,
        scoring="neg_log_loss",
        error_score="raise",
    )
    assert search.fit(X, Y).best_params_["estimator__C"] == 1


@pytest.mark.parametrize(
    ("model", "y", "params", "message"),
    [
        (VennAbersRegressor(Ridge(), m=50), Y, {}, "fold 0 on its 40 sample"),
        (
            VennAbersClassifier(KNeighborsClassifier()),
            Y,
            {"sample_weight": Y},
            "takes no `sample_weight`",
        ),
        (VennAbersClassifier(SVC(), cv=[(range(150), range(100, 200))]), Y, {}, "keeps them apart"),
        (VennAbersClassifier(SVC(), cv=TimeSeriesSplit(), calibration_size=9), Y, {}, "only one"),
        (
            VennAbersClassifier(SVC(decision_function_shape="ovo")),
            np.arange(200) % 3,
            {},
            "each pair",
        ),
        (VennAbersClassifier(SVC(), loss="hinge"), Y, {}, "'log', 'brier'"),
    ],
)
def test_mistakes_are_named(model, y, params, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, **params)
