"""What earlier releases saved, and how it becomes today's objects. See docs/saving.md."""

from svmqp.runtime.saving import answer_for_retired_modules as answer_for_retired_modules  # TEMP
from svmqp.runtime.saving import public as public  # TEMP
from svmqp.runtime.saving import retired_names as retired_names  # TEMP
from svmqp.runtime.saving import upgraded as upgraded  # TEMP
