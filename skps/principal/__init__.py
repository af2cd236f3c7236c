"""Effects within latent strata."""

from ._auxiliary import *  # noqa: F403
from ._benefit import *  # noqa: F403
from ._compliers import *  # noqa: F403
from ._decisions import *  # noqa: F403
from ._mediation import *  # noqa: F403
from ._mixture import *  # noqa: F403
from ._scores import *  # noqa: F403
from ._surrogates import *  # noqa: F403
from ._survivors import *  # noqa: F403
