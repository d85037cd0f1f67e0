"""The public import path of `LearnConfig` and `LearnResult`."""

from maskworld_server.learning.config import LearnConfig, LearnResult

__all__ = ["LearnConfig", "LearnResult"]
