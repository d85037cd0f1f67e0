"""The public import path of what `learn` takes and returns."""

from maskworld_server.learning.config import LearnConfig, LearnResult

__all__ = ["LearnConfig", "LearnResult"]
