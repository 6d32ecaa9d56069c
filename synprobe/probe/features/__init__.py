"""What a probe reads: the names of vectors, the sources that give them, and their text."""

import lazy_loader

# Imported on first use, so that planning, which only names vectors, needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
