from .custom import FrameFeature as FrameFeature
from .local import LocalFeature as LocalFeature
from .networks.network import Network as Network
from .protocol import Encoder as Encoder
from .protocol import ExtractedClip as ExtractedClip
from .protocol import Extractor as Extractor
from .protocol import Feature as Feature
from .protocol import TrainingSample as TrainingSample
