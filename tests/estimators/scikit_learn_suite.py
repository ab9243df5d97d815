"""Runs the installed scikit-learn's test_svm.py and test_sparse.py on our estimators, and explains each failure.

    python -m tests.estimators.scikit_learn_suite

It exits with 1 if a test fails that is not listed here. The list is for scikit-learn 1.9.
"""

import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from sklearn import svm

from svmqp import estimators

# Each reason, with the tests that fail for it. docs/methods/estimators.md states the differences.
EXPLAINED = {
    "internals": r"test_tweak_params|test_svc_raises_error_internal_representation",
    "wording": r"test_svc_nonfinite_params|test_sparse_precomputed|test_negative_weights_svc_leave_just_one_label",
    "negative weights are refused": r"test_negative_weights?_.*partial-mask-label-1",
    "sparse input after a dense fit is accepted": r"test_bad_input",
    "a kernel function must return every pair's value": r"test_svr_errors|test_custom_kernel_not_array_input",
    "a zero margin is refused": (
        r"test_n_iter_libsvm\[\d+-([23]-OneClassSVM|4-NuSVC)|test_sparse_oneclasssvm.*(linear-X_train[02]|poly-X_train0)"
    ),
    "a model made of rounding is refused": r"test_sparse_oneclasssvm.*sigmoid-X_train3",
    "two steps already reach the optimum": r"test_linear_svm_convergence_warnings",
    "probability is not deprecated": r"test_probability_raises_futurewarning|test_svc_nusvc_probA_probB_deprecated",
}


class Tally:
    def __init__(self):
        self.outcomes = Counter()
        self.unexplained = []

    def pytest_runtest_logreport(self, report):
        name = report.nodeid.rpartition("::")[2]
        if report.failed:
            reason = next((reason for reason, tests in EXPLAINED.items() if re.match(tests, name)), None)
            self.outcomes[f"failed: {reason or 'UNEXPLAINED'}"] += 1
            self.unexplained += [] if reason else [f"{name}\n{report.longreprtext}"]
        elif report.when == "call" or report.skipped:
            self.outcomes[report.outcome] += 1


def main():
    for name in set(estimators.__all__) & set(svm.__all__):
        setattr(svm, name, getattr(estimators, name))
    tally, folder = Tally(), Path(svm.__file__).parent / "tests"
    with tempfile.TemporaryDirectory() as root:
        options = ["-c", os.devnull, "--rootdir", root, "-p", "no:cacheprovider", "-q", "--no-summary", "--tb=short"]
        status = pytest.main([*options, str(folder / "test_svm.py"), str(folder / "test_sparse.py")], plugins=[tally])
    print(*tally.unexplained, *(f"{count:4} {outcome}" for outcome, count in tally.outcomes.most_common()), sep="\n")
    return int(bool(tally.unexplained) or status > pytest.ExitCode.TESTS_FAILED)


if __name__ == "__main__":
    sys.exit(main())
