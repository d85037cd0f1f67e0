"""Lets vLLM's CPU build run DiffusionGemma. Python imports this in each of vLLM's processes."""

import sys
from unittest import mock

from triton.backends import backends

# Diffusion models need the V2 model runner, which is written in Triton. On a CPU it looks for
# triton-cpu, which PyPI lacks. With TRITON_INTERPRET=1, any back end can take that name.
backends["cpu"] = backends["nvidia"]

# The image processor needs torchvision, which has no build for our torch. It never runs here.
sys.modules["transformers.models.gemma4.processing_gemma4"] = mock.Mock(Gemma4Processor=object)
