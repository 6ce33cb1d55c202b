"""Measure, explain and remove position bias in language models.

The public names are those of `__init__.pyi`. Each is imported when it is first used, and every submodule is internal.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
