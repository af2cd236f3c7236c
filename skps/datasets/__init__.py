"""Bundled data, and simulators with known truth."""

from ._auxiliary import *  # noqa: F403
from ._average import *  # noqa: F403
from ._decisions import *  # noqa: F403
from ._missing import *  # noqa: F403
from ._mixture import *  # noqa: F403
from ._modifiers import *  # noqa: F403
from ._principal import *  # noqa: F403
from ._rules import *  # noqa: F403
