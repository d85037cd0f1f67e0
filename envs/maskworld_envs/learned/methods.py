"""Registers the learning methods.

A method called NAME is played by `maskworld_envs/learned/NAME/`, and its worlds are made by
`maskworld_server/learning/NAME/method.py`.
"""

from typing import NamedTuple


class Method(NamedTuple):
    """A method's entry names its world class and the files that it stores."""

    world_class: str
    """Its `LearnedWorld` subclass is imported from this path, and only when needed."""
    files: tuple[str, ...] = ()
    """The method stores these files in addition to those that every world's folder has."""


METHODS = {
    "spec": Method(
        "maskworld_envs.learned.spec.world:SpecWorld", ("spec.yaml", "records.json", "logged.json")
    ),
    "transcript": Method("maskworld_envs.learned.transcript.world:TranscriptWorld"),
    "references": Method("maskworld_envs.learned.references.world:ReferencesWorld"),
}
"""Without `--method`, `learn` uses the first one that suits the logs. If the last does not
suit them either, it raises an error with advice."""
