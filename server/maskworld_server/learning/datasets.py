"""What evaluation and training need from a world: steps whose outcome is known."""

from maskworld_envs.learned.dataset import dataset_of

__all__ = ["dataset_of"]
