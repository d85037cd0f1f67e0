"""The registry of learning methods.

A method called NAME is played by `maskworld_envs/learned/NAME/`, and its worlds are made by
`maskworld_server/learning/NAME/method.py`.
"""

from typing import NamedTuple


class Method(NamedTuple):
    world_class: str
    """The path of its `LearnedWorld`, which is imported only when a folder needs it."""
    files: tuple[str, ...] = ()
    """The files that it adds to those that every world's folder has."""


METHODS = {
    "spec": Method(
        "maskworld_envs.learned.spec.world:SpecWorld", ("spec.yaml", "records.json", "logged.json")
    ),
    "transcript": Method("maskworld_envs.learned.transcript.world:TranscriptWorld"),
    "references": Method("maskworld_envs.learned.references.world:ReferencesWorld"),
}
"""Without `--method`, `learn` uses the first one that suits the logs. The last suits any logs."""
