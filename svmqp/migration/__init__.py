"""Keeping pickles open from one release to the next. See docs/saving.md."""

from svmqp.migration.opening import answer_for_retired_modules, retired_names, upgraded
from svmqp.migration.publishing import public

__all__ = ["answer_for_retired_modules", "public", "retired_names", "upgraded"]
