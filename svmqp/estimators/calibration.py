"""`probability=True`, through scikit-learn's CalibratedClassifierCV."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import check_random_state

from svmqp.errors import InputError
from svmqp.estimators.base import Training
from svmqp.inputs import Floats, Indices

FOLDS = 5


def calibrate(classifier: Any, training: Training, codes: Indices, weights: Floats) -> Any:
    """A model with `predict_proba` on checked points, from sigmoids fitted to held-out decision values."""
    from sklearn.calibration import CalibratedClassifierCV

    is_lone = (np.bincount(codes) == 1) | (np.bincount(codes, weights > 0) == 1)
    if is_lone.any():
        label = classifier.classes_.tolist()[is_lone.argmax()]
        raise InputError(
            f"probability=True holds rows out to calibrate on, but class {label!r} has only one. "
            "Give it more rows, or set probability=False."
        )
    # Dealing each class's weighted rows round the folds leaves some of them in every training part.
    random = check_random_state(0 if classifier.random_state is None else classifier.random_state)
    folds = np.argsort(np.lexsort((random.random_sample(len(codes)), codes, weights > 0))) % FOLDS
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    by_code = dict(enumerate(classifier.class_weight_))
    plain = clone(classifier).set_params(
        probability=False, decision_function_shape="ovr", gamma=training.gamma, class_weight=by_code
    )
    calibrated = CalibratedClassifierCV(plain, cv=splits, ensemble=False)
    with config_context(enable_metadata_routing=False):
        X = training.given if callable(classifier.kernel) else training.X
        calibrated.fit(X, codes, sample_weight=training.weights)
    return calibrated.set_params(cv=FOLDS)  # the splits list every row, and are of no more use
