"""Holds every text that the household can show. The `canonical` wording of events is ALFWorld's."""

from maskworld.wire import FaultKind
from maskworld_envs.core.templates import Template

OPENING = "-= Welcome to TextWorld, ALFRED! =-\n\n{view}\n\nYour task is to: {task}"
ROOM_VIEW = "You are in the middle of a room. Looking quickly around you, you see a {places}."

HELP = """Commands:
  look                              where you are
  inventory                         what you hold
  go to RECEPTACLE                  walk there and see what it holds
  open RECEPTACLE
  close RECEPTACLE
  take OBJECT from RECEPTACLE       you can hold one object
  move OBJECT to RECEPTACLE         put down what you hold
  examine THING                     a receptacle here, or the object that you hold
  use OBJECT                        turn on a lamp
  clean OBJECT with RECEPTACLE      at a sinkbasin
  heat OBJECT with RECEPTACLE       at a microwave
  cool OBJECT with RECEPTACLE       at a fridge
  slice OBJECT with KNIFE           while you hold the knife"""

RULES = """The agent holds at most one object, and reaches only the receptacles that it is at.
A command that is misspelt, or that the state does not allow, gets: Nothing happens.
go to R, unless already there: You arrive at R. Then the view of R.
The view of R is one of: On the R, you see a X, a Y, and a Z. / On the R, you see nothing. / \
The R is closed. / The R is open. In it, you see a X, and a Y.
open R, if closed: You open the R. Then the view of R.
close R, if open: You close the R.
take X from R, with empty hands and R not closed: You pick up the X from the R.
move X to R, if X is held, fits R and R is not closed: You move the X to the R.
clean, heat or cool X with R, if X is held and allows it, and R is a sinkbasin, microwave or \
fridge in turn: You clean the X using the R.
slice X with K, if K is a held knife and X lies here: You sliced the X with the K.
use X, if it is toggleable and here: You turn on the X.
examine R: the view of R. examine X, if held: This is a hot and clean X. / This is a cold X. / \
This is a normal X. In it, you see nothing. (a container) / There's nothing special about X.
inventory: You are carrying: a X. / You are not carrying anything.
look: You are facing the R. Next to it, you see nothing. / You are in the middle of a room. \
Looking quickly around you, you see nothing."""

REFUSED = Template(
    "Nothing happens.",
    "No effect.",
    "You give it a try, but nothing happens, and the room stays as it was.",
    ("That has no effect.", "You can't do that.", "That doesn't work.", "Nothing comes of it."),
)

EVENTS = {
    "go": Template(
        "You arrive at {0}. {view}",
        "At {0}. {view}",
        "You make your way across the room and arrive at {0}. {view}",
        ("You walk to {0}. {view}", "You reach {0}. {view}", "You head over to {0}. {view}"),
    ),
    "open": Template(
        "You open the {0}. {view}",
        "Opened {0}. {view}",
        "With a gentle tug, you open the {0}. {view}",
        ("You pull open the {0}. {view}", "You have opened the {0}. {view}"),
    ),
    "close": Template(
        "You close the {0}.",
        "Closed {0}.",
        "With a gentle push, you close the {0}, and it settles with a soft click.",
        ("You shut the {0}.", "The {0} is now closed.", "You push the {0} shut."),
    ),
    "take": Template(
        "You pick up the {0} from the {1}.",
        "Took {0} from {1}.",
        "You lean forward and carefully pick up the {0} from the {1}.",
        (
            "You take the {0} from the {1}.",
            "You grab the {0} from the {1}.",
            "You lift the {0} away from the {1}.",
        ),
    ),
    "move": Template(
        "You move the {0} to the {1}.",
        "Put {0} at {1}.",
        "You stretch out your arm and carefully move the {0} to the {1}.",
        (
            "You put the {0} in/on the {1}.",
            "You leave the {0} at the {1}.",
            "You transfer the {0} to the {1}.",
        ),
    ),
    "clean": Template(
        "You clean the {0} using the {1}.",
        "Cleaned {0} with {1}.",
        "Slowly and thoroughly, you clean the {0} using the {1}.",
        ("You wash the {0} in the {1}.", "You rinse the {0} in the {1}."),
    ),
    "heat": Template(
        "You heat the {0} using the {1}.",
        "Heated {0} with {1}.",
        "Waiting patiently for a minute or so, you heat the {0} using the {1}.",
        ("You warm up the {0} in the {1}.", "You get the {0} hot with the {1}."),
    ),
    "cool": Template(
        "You cool the {0} using the {1}.",
        "Cooled {0} with {1}.",
        "Waiting patiently for a little while, you cool the {0} using the {1}.",
        ("You chill the {0} in the {1}.", "You get the {0} cold with the {1}."),
    ),
    "slice": Template(
        "You sliced the {0} with the {1}.",
        "Sliced {0} with {1}.",
        "With a few slow, even strokes, you slice the {0} with the {1}.",
        ("You cut up the {0} with the {1}.", "You chop the {0} using the {1}."),
    ),
    "use": Template(
        "You turn on the {0}.",
        "Turned on {0}.",
        "You feel around for a moment and then turn on the {0}.",
        ("You switch on the {0}.", "The {0} lights up."),
    ),
}

CLOSED = Template(
    "The {0} is closed.",
    "{0}: closed.",
    "You notice that the {0} is closed, which hides whatever is inside.",
    ("The {0} is shut.", "You find the {0} closed."),
)
OPEN = Template(
    "The {0} is open. In it, you see a {items}.",
    "{0}| (open)|: {items}.",
    "You notice that the {0} is open. Peering inside, you can make out a {items}.",
    ("The {0} stands open, revealing a {items}.", "Inside the open {0} you find a {items}."),
)
OPEN_AND_EMPTY = Template(
    "The {0} is open. In it, you see nothing.",
    "{0}: open, empty.",
    "You notice that the {0} is open. Peering inside, you find it completely empty.",
    ("The {0} stands open and empty.", "Inside the open {0} you find nothing."),
)
SURFACE = Template(
    "On the {0}, you see a {items}.",
    "{0}| has|: {items}.",
    "You run your eyes over the {0}, and one by one you can make out a {items}.",
    ("The {0} has a {items}.", "On the {0} you find a {items}.", "On the {0} you spot a {items}."),
)
BARE_SURFACE = Template(
    "On the {0}, you see nothing.",
    "{0}: empty.",
    "You run your eyes over the {0}, and you find it completely empty.",
    ("The {0} is bare.", "There is nothing on the {0}.", "On the {0} you find nothing."),
)

FACING = Template(
    "You are facing the {places}. Next to it, you see nothing.",
    "Facing {places}.",
    "You pause to get your bearings. You are facing the {places}.",
    ("In front of you you have the {places}.", "You stand facing the {places}."),
)
FACING_LOOSE_ITEMS = Template(
    "You are facing the {places}. Next to it, you see a {items}.",
    "Facing {places}. Nearby: {items}.",
    "You pause to get your bearings. You are facing the {places}. Beside it lies a {items}.",
    ("You stand facing the {places}. Nearby you spot a {items}.",),
)
MID_ROOM = Template(
    "You are in the middle of a room. Looking quickly around you, you see nothing.",
    "Middle of the room.",
    "You pause to get your bearings. You are standing in the middle of a room.",
    ("You stand in the middle of the room.", "You are at the centre of the room."),
)
CARRYING = Template(
    "You are carrying: a {0}.",
    "Holding {0}.",
    "You glance down at your hands and see that you are carrying a {0}.",
    ("You are holding a {0}.", "You have a {0} in your hands."),
)
EMPTY_HANDED = Template(
    "You are not carrying anything.",
    "Holding nothing.",
    "You glance down at your hands and see that you are carrying nothing at all.",
    ("Your hands are empty.", "You are holding nothing."),
)

CONTAINER = Template(
    "This is a normal {0}. In it, you see a {items}.",
    "{0}| is normal, with|: {items}.",
    "On inspection this is a normal {0}. Peering inside, you can make out a {items}.",
    ("It is an ordinary {0} containing a {items}.",),
)
EMPTY_CONTAINER = Template(
    "This is a normal {0}. In it, you see nothing.",
    "{0}: normal, empty.",
    "On inspection this is a normal {0}. Peering inside, you find it completely empty.",
    ("It is an ordinary {0} with nothing inside.", "The {0} looks normal, and is empty."),
)
TREATED = Template(
    "This is a {state}{0}.",
    "A {state}{0}.",
    "You study it from every side, and it is plain that this is a {state}{0}.",
    ("It is a {state}{0}.", "You see a {state}{0}."),
)
LIT = Template(
    "This {0} is on.",
    "{0} is on.",
    "You study it from every side, and it is plain that this {0} is on.",
    ("The {0} is on.",),
)
PLAIN = Template(
    "There's nothing special about {0}.",
    "{0}: ordinary.",
    "You study it from every side, but there is nothing special about {0}.",
    ("The {0} looks ordinary.", "You notice nothing unusual about {0}."),
)

FAULTS: dict[FaultKind, Template] = {
    "timeout": Template(
        "The action timed out. Nothing happens.",
        "Timed out. No effect.",
        "You wait and wait, but the action times out, and nothing happens.",
        ("That took too long, and has no effect.", "Time runs out, and nothing comes of it."),
    ),
    "rate_limit": Template(
        "You are acting too quickly. Nothing happens.",
        "Too fast. No effect.",
        "You have been acting too quickly and must slow down, so nothing happens.",
        ("Too many actions at once: that has no effect.", "Slow down. Nothing comes of it."),
    ),
    "server_error": Template(
        "An internal error occurred. Nothing happens.",
        "Error. No effect.",
        "The household runs into an internal error of some kind, and nothing happens.",
        ("Something went wrong, and that has no effect.", "A glitch: nothing comes of it."),
    ),
    "expired_token": Template(
        "Your access has expired. Nothing happens.",
        "Access expired. No effect.",
        "It turns out that your access expired a moment ago, so nothing happens.",
        ("Your permission has lapsed, so that has no effect.", "Expired: nothing comes of it."),
    ),
    "slip": Template(
        "You slip. Nothing happens.",
        "Slipped. No effect.",
        "You slip at the very last moment and catch yourself, but nothing happens.",
        ("You fumble, and it has no effect.", "You stumble, and nothing comes of it."),
    ),
}

NOISE = (
    " A dog barks somewhere down the street.",
    " The floor creaks.",
    " Rain taps against the roof.",
    " A car passes outside.",
    " The air smells faintly of paint.",
    " Someone laughs next door.",
    " A pipe knocks behind the wall.",
    " Dust drifts through the air.",
    " A bird calls in the distance.",
    " The wind whistles around the house.",
    " A far-off siren fades away.",
    " Your stomach rumbles.",
)
