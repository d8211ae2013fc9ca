"""For the test image: finds the PyTorch that .ci/image mounts."""

import sys

sys.path.append("/torch")
