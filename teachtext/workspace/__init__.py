"""The Python API. Each method is the command of the same name, and returns what that prints with --json.

Stage two's modules are imported where they are used, because importing torch takes seconds.
"""

from teachtext.workspace.arguments import checking_arguments
from teachtext.workspace.features import Extracting
from teachtext.workspace.own_code import OwnCode
from teachtext.workspace.reporting import Reporting
from teachtext.workspace.serving import Serving
from teachtext.workspace.upkeep import Upkeep


@checking_arguments
class Workspace(Extracting, OwnCode, Reporting, Serving, Upkeep):
    """A folder of datasets and runs, and the cache that they read.

    `path` defaults to $TEACHTEXT_WORKSPACE or ./workspace, and `cache` to $TEACHTEXT_CACHE or `path`/cache.
    `plugins` names the modules of your own that stored runs and features may import.
    """
