"""Event recognition in videos from very few labels.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that the command's help and the video
workers never wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
