"""Which tool gives an agent control over which object: how much, how soon, how reliably, how long.

Names load on first use, so that importing the package and `--help` stay quick.
"""

import lazy_loader
import wrapt

from toolscape.graph_builder.built_in import register_environments

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

wrapt.register_post_import_hook(lambda _: register_environments(), "gymnasium")
