"""Profile HMMs: training, building, multiple alignment, search and logos."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
