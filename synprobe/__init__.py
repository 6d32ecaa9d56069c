"""How much syntax does a language model hold, in which layer, and in what form?"""

import lazy_loader

__version__ = "0.2.0"

# The API is listed in __init__.pyi and imported on first use, so that nothing waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
