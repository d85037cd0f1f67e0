"""The sources, filters and actions that tasks are composed of, each with its wording.

The task that a seed gives depends on the order of these tables.
"""

from maskworld_envs.apps.composed.parts.actions import ACTIONS, FOLLOW_UPS
from maskworld_envs.apps.composed.parts.filters import FILTERS
from maskworld_envs.apps.composed.parts.sources import SOURCES

__all__ = ["ACTIONS", "FILTERS", "FOLLOW_UPS", "SOURCES", "TEXTS", "TOPICS"]

TOPICS = (
    *("ski trip", "garden party", "team dinner", "wedding", "camping weekend", "housewarming"),
    *("reunion", "picnic", "barbecue", "quiz night", "fundraiser", "baby shower"),
)
TEXTS = (
    "Can we talk about the {topic} tomorrow",
    "Please call me about the {topic}",
    "I will send news about the {topic} soon",
    "Let me know if you have questions about the {topic}",
)
