"""Lists the receptacles and objects that generated rooms hold. The data follows ALFRED's scenes."""

from typing import NamedTuple

from maskworld_envs.household.document import Trait


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_FOOD = "apple bread egg lettuce potato tomato"
_CUTLERY = "butterknife fork knife spatula spoon"
_COOKWARE = "kettle pan pot"
_CROCKERY = "bowl cup mug plate"
_SHAKERS = "peppershaker saltshaker"
_POCKET = "cellphone creditcard keychain"
_PENS = "pen pencil"
_WASH = "cloth dishsponge handtowel soapbar"
_BATH = f"{_WASH} soapbottle spraybottle toiletpaper"
_DECOR = "statue vase tissuebox"
_SEAT = f"{_POCKET} book box laptop newspaper pillow remotecontrol"
_STUDY = f"{_POCKET} {_PENS} {_DECOR} book bowl box remotecontrol watch wateringcan"
_TABLE = (
    f"{_FOOD} {_CUTLERY} {_COOKWARE} {_CROCKERY} {_SHAKERS} {_POCKET} {_PENS} {_DECOR} alarmclock "
    "book candle cd dishsponge laptop remotecontrol soapbottle spraybottle winebottle"
)
_BIG_TABLE = f"{_TABLE} baseballbat box newspaper watch wateringcan"
_DESK = f"{_STUDY} alarmclock basketball cd cloth laptop mug tennisracket"

ACCEPTS = {
    kind: tuple(sorted(set(_words(kinds))))
    for kind, kinds in {
        "armchair": _SEAT,
        "bathtubbasin": _WASH,
        "bed": "baseballbat basketball book cellphone laptop pillow tennisracket",
        "cabinet": f"{_BATH} {_COOKWARE} {_CROCKERY} {_SHAKERS} book box candle cd glassbottle "
        "ladle newspaper plunger tissuebox vase wateringcan winebottle",
        "cart": f"{_BATH} candle plunger",
        "coffeemachine": "mug",
        "coffeetable": f"{_STUDY} candle laptop newspaper plate",
        "countertop": f"{_TABLE} {_BATH} glassbottle ladle",
        "desk": _DESK,
        "diningtable": f"{_BIG_TABLE} glassbottle ladle",
        "drawer": f"{_BATH} {_CUTLERY} {_POCKET} {_PENS} {_SHAKERS} book candle cd ladle newspaper "
        "remotecontrol tissuebox watch wateringcan",
        "dresser": f"{_DESK} candle newspaper spraybottle toiletpaper",
        "fridge": f"{_FOOD} {_CROCKERY} glassbottle pan pot winebottle",
        "garbagecan": f"{_FOOD} {_BATH} {_PENS} cd newspaper tissuebox winebottle",
        "handtowelholder": "handtowel",
        "laundryhamper": "cloth",
        "microwave": f"{_CROCKERY} apple bread egg glassbottle potato tomato",
        "ottoman": _SEAT,
        "safe": f"{_POCKET} cd statue vase",
        "shelf": f"{_STUDY} {_BATH} {_CROCKERY} {_SHAKERS} alarmclock candle cd glassbottle kettle "
        "newspaper pot winebottle",
        "sidetable": f"{_BIG_TABLE} {_BATH} basketball tennisracket",
        "sinkbasin": f"{_CUTLERY} {_COOKWARE} {_CROCKERY} {_WASH} apple egg glassbottle ladle "
        "lettuce potato tomato",
        "sofa": _SEAT,
        "stoveburner": _COOKWARE,
        "toaster": "",
        "toilet": f"{_BATH} candle tissuebox",
        "toiletpaperhanger": "toiletpaper",
        "towelholder": "towel",
        "tvstand": "tissuebox",
    }.items()
}
"""This maps each kind of receptacle to the kinds of object that fit in it."""

DOORS = {"cabinet": 0.85, "drawer": 0.85, "fridge": 1.0, "microwave": 1.0, "safe": 1.0}
"""This is the probability that a receptacle of each kind has a door."""

SURFACES = _words("bed coffeetable countertop desk diningtable dresser sidetable sofa")
"""These receptacles get more objects than others, and any object that fits nowhere else."""

_FIXTURES = _words("desklamp houseplant television")
_TRAITS: dict[Trait, tuple[str, ...]] = {
    "cleanable": _words(
        f"{_CUTLERY} {_COOKWARE} {_CROCKERY} apple cloth dishsponge egg ladle lettuce potato "
        "soapbar tomato"
    ),
    "heatable": _words("apple bread cup egg mug plate potato tomato"),
    "coolable": _words(f"{_FOOD} {_CROCKERY} pan pot winebottle"),
    "sliceable": _words(_FOOD),
    "toggleable": ("desklamp",),
    "container": _words(f"{_CROCKERY} box pan pot"),
}


def traits_of(kind: str) -> list[Trait]:
    portable: list[Trait] = [] if kind in _FIXTURES else ["pickupable"]
    return portable + [trait for trait, kinds in _TRAITS.items() if kind in kinds]


class Frequency(NamedTuple):
    """A room has this kind with probability `chance`, and then at most `max_count` of it."""

    kind: str
    chance: float
    max_count: int


class RoomPlan(NamedTuple):
    receptacles: tuple[Frequency, ...]
    objects: tuple[Frequency, ...]


def _frequencies(*groups: tuple[float, int, str]) -> tuple[Frequency, ...]:
    """Expand groups of (chance, max_count, space-separated kinds)."""
    return tuple(
        Frequency(kind, chance, max_count)
        for chance, max_count, kinds in groups
        for kind in _words(kinds)
    )


ROOMS = {
    "kitchen": RoomPlan(
        _frequencies(
            (1, 1, "coffeemachine fridge garbagecan microwave sinkbasin toaster"),
            (1, 28, "cabinet"),
            (0.95, 22, "drawer"),
            (1, 4, "countertop"),
            (1, 6, "stoveburner"),
            (0.55, 3, "diningtable"),
            (0.2, 3, "shelf"),
            (0.08, 1, "safe sidetable"),
        ),
        _frequencies(
            (0.98, 4, f"{_FOOD} {_CUTLERY} {_CROCKERY}"),
            (0.98, 3, f"{_SHAKERS} dishsponge pan pot soapbottle"),
            (0.4, 3, "glassbottle kettle ladle winebottle"),
            (0.4, 1, "houseplant papertowelroll"),
            (0.12, 3, f"{_PENS} book cellphone creditcard spraybottle statue vase"),
        ),
    ),
    "bedroom": RoomPlan(
        _frequencies(
            (1, 1, "garbagecan"),
            (1, 2, "bed"),
            (0.95, 17, "drawer"),
            (0.6, 12, "shelf"),
            (0.7, 2, "desk sidetable"),
            (0.5, 2, "dresser"),
            (0.2, 1, "armchair diningtable laundryhamper safe"),
            (0.1, 4, "cabinet"),
        ),
        _frequencies(
            (0.98, 4, f"{_POCKET} {_PENS}"),
            (0.98, 3, "alarmclock book cd laptop pillow"),
            (0.6, 3, "bowl mug"),
            (0.8, 2, "desklamp"),
            (0.25, 1, "baseballbat basketball box houseplant teddybear tennisracket"),
            (0.12, 3, f"{_DECOR} cloth remotecontrol watch"),
        ),
    ),
    "bathroom": RoomPlan(
        _frequencies(
            (1, 1, "garbagecan toilet toiletpaperhanger"),
            (1, 2, "sinkbasin towelholder"),
            (1, 4, "handtowelholder"),
            (0.8, 1, "bathtubbasin"),
            (0.85, 2, "countertop"),
            (0.5, 9, "cabinet drawer"),
            (0.33, 4, "shelf"),
            (0.1, 1, "cart dresser sidetable"),
        ),
        _frequencies(
            (0.98, 4, "candle cloth soapbar soapbottle spraybottle toiletpaper"),
            (1, 2, "handtowel towel"),
            (0.2, 4, "dishsponge tissuebox"),
            (0.15, 1, "papertowelroll plunger"),
        ),
    ),
    "livingroom": RoomPlan(
        _frequencies(
            (1, 1, "garbagecan"),
            (1, 2, "armchair sofa"),
            (0.8, 21, "drawer"),
            (0.75, 5, "sidetable"),
            (0.6, 2, "coffeetable diningtable"),
            (0.3, 13, "shelf"),
            (0.25, 8, "cabinet"),
            (0.4, 1, "dresser tvstand"),
            (0.12, 1, "desk ottoman safe"),
        ),
        _frequencies(
            (0.95, 4, "creditcard keychain remotecontrol"),
            (0.98, 3, "laptop pillow"),
            (0.7, 6, "statue vase"),
            (0.55, 3, "book box newspaper watch"),
            (0.65, 1, "desklamp houseplant television"),
            (0.25, 3, f"{_PENS} bowl candle cellphone plate tissuebox wateringcan"),
        ),
    ),
}

KINDS = frozenset(
    frequency.kind for plan in ROOMS.values() for frequency in (*plan.receptacles, *plan.objects)
)
