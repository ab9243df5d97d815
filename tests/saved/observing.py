"""What a user can read from an object, as plain values that any release can open."""

import io
import numbers
import pickle
from importlib import import_module

import numpy as np
import pandas as pd
from scipy import sparse

PUBLIC = ("svmqp", *(f"svmqp.{name}" for name in ("analysis", "errors", "estimators", "kernels", "losses", "teaching")))
# CVXPY's objects are in formulations, and scikit-learn's in its own pipelines and searches.
OTHERS = ("builtins", "collections", "copyreg", "fractions", "numpy", "scipy", "pandas", "pyarrow", "cvxpy", "sklearn")
MEMBERS = """
    X y kernel sample_weight feature_names classes signs C nu epsilon loss gamma degree coef0
    objective w b b_interval alpha dual_coef mu slack categories counts support margin_width alpha_is_unique
    width_interval decision certificate problem solver finished_by raw status iterations multipliers kind sizes
    optimal primal_objective dual_objective gap stationarity primal_feasibility dual_feasibility complementarity
    rounding violations basis notes condition rows
    args eigenvalue witness weights exact solution
    verdict ok optimum primal dual aggregated suboptimality category_differences prediction_differences
    breakpoints events hard_margin_from C_max row before after language statement answer_key seed
    classes_ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ offset_ categories_ certificates_
    n_iter_ n_features_in_ feature_names_in_ shape_fit_ fit_status_ class_weight_ best_params_
    radius centre rho score best best_params table scores correct feedback converged
"""
CALLS = "kkt_table to_frame to_markdown"
PREDICTIONS = "decision_function predict predict_proba score_samples"


def observe(item, points):
    """Each documented member that `item` has, and what it says of these points."""
    if item is None or isinstance(item, numbers.Number):
        return item
    if isinstance(item, str):
        return str(item)
    if isinstance(item, pd.DataFrame):
        return {"index": item.index.tolist()} | {name: column.tolist() for name, column in item.items()}
    if isinstance(item, np.ndarray | np.generic) or sparse.issparse(item):
        return (item.toarray() if sparse.issparse(item) else item).tolist()
    if isinstance(item, list | tuple):
        return [observe(each, points) for each in item]
    if isinstance(item, dict):
        return {str(name): observe(each, points) for name, each in item.items()}
    if type(item).__module__.startswith("cvxpy"):
        return list(item.shape)
    # A report's `optimum` is documented, and a solution's is not.
    names = [name for name in MEMBERS.split() if name != "optimum" or not hasattr(item, "objective")]
    members = ((name, getattr(item, name)) for name in names if hasattr(item, name))
    seen = {name: observe(member, points) for name, member in members if name == "kernel" or not callable(member)}
    seen |= {name: observe(getattr(item, name)(), points) for name in CALLS.split() if hasattr(item, name)}
    if not hasattr(item, "fit") or hasattr(item, "classes_") or hasattr(item, "intercept_"):
        seen |= {name: getattr(item, name)(points).tolist() for name in PREDICTIONS.split() if hasattr(item, name)}
    return seen


def observe_sample(name, item, points):
    if name == "failed fit":
        return observe(item.get_params(), points)
    if name.endswith(("predictor", "kernel")):
        return observe(item(points @ points.T if name.endswith("kernel") else points), points)
    return observe(item, points)


def named_in(data):
    """The module and name of each class and function that opening a pickle asks for."""
    names = []

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            names.append((module, name))
            return super().find_class(module, name)

    Listing(io.BytesIO(data)).load()
    return names


def inner_names(data):
    """What a pickle names that is neither public in svmqp nor a plain value."""

    def is_allowed(module, name):
        if module in PUBLIC:
            return not name.startswith("_") and name in getattr(import_module(module), "__all__", [name])
        return module.partition(".")[0] in OTHERS or module == "tests.saved.samples"

    return {f"{module}.{name}" for module, name in named_in(data) if not is_allowed(module, name)}
