"""Features: what a window of video is encoded as, and by which distance two encodings are compared.

Every feature follows the protocol in `protocol.py`. Names are imported on first use, as workers must not import JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
