"""Lists the sources that a task may select from or join with."""

from maskworld_envs.apps.composed import sources
from maskworld_envs.apps.composed.sources import Source

_PAYING_BACK = ["Pay {name} back ${amount} for the {topic}"]
_TRYING_OUT = ['Try out "{name}" for the {topic}']
_BUYING = ["Buy {quantity} x {name} for the {topic}"]

SOURCES: dict[str, Source] = {
    "emailed_bills": sources.Emails(
        kind="people",
        clause="who emailed me a bill{size} for the {topic}{when}",
        offers={"money", "debt"},
        says=[
            "Here is my bill for the {topic}: ${amount} in all.",
            "I am billing you ${amount} for your part of the {topic}. No hurry!",
        ],
        near_misses=[
            "Your part of the {topic} came to ${amount}, but it is my treat.",
            "There is no bill from me for the {topic}. The ${amount} was refunded.",
        ],
    ),
    "emailed_replies": sources.Emails(
        kind="people",
        clause="who emailed me{when} that they are coming to the {topic}",
        says=["Count me in for the {topic}!", "I would not miss the {topic}. See you there."],
        near_misses=[
            "I would love to come to the {topic}, but I am away.",
            "Sorry, count me out for the {topic}.",
        ],
    ),
    "texted_debts": sources.Texts(
        kind="people",
        clause="who asked me by text{when} for a payment{size} towards the {topic}",
        offers={"money", "debt"},
        says=[
            "Could you send me ${amount} for the {topic}?",
            "Your share of the {topic} is ${amount}. Please pay when you can.",
        ],
        near_misses=["Do not send me the ${amount} for the {topic}. It is on me."],
    ),
    "texted_offers": sources.Texts(
        kind="people",
        clause="who offered by text{when} to help with the {topic}",
        says=["I am happy to help with the {topic}.", "Need a hand with the {topic}? I am free."],
        near_misses=["I wish I could help with the {topic}, but I have no time."],
    ),
    "noted_shares": sources.Note(
        kind="people",
        title="Costs of the {topic}",
        clause='who still owe me a share{size} according to my note "Costs of the {topic}"',
        offers={"money", "claim"},
        says=["{name} owes me ${amount}"],
        near_misses=["{name} has paid me ${amount}"],
    ),
    "guest_file": sources.File(
        kind="people",
        folder="/guests",
        clause="who are invited to the {topic} according to its file in /guests",
        says=["{name}: invited"],
        near_misses=["{name}: not invited"],
    ),
    "paybacks": sources.Todos(
        kind="people",
        clause="whom an open{urgency} to-do tells me to pay back for the {topic}",
        offers={"money", "debt"},
        says=_PAYING_BACK,
        near_misses=_PAYING_BACK,
    ),
    "paid_me": sources.Payments(
        kind="people",
        clause="who sent me a payment{size} for the {topic}{when}",
        offers={"money"},
        are_received=True,
    ),
    "paid_by_me": sources.Payments(
        kind="people",
        clause="to whom I sent a payment{size} for the {topic}{when}",
        offers={"money"},
        are_received=False,
    ),
    "asked_of_me": sources.Requests(
        kind="people",
        clause="from whom I have a pending payment request{size} for the {topic}",
        offers={"money", "request"},
        are_received=True,
    ),
    "asked_by_me": sources.Requests(
        kind="people",
        clause="who have yet to answer my payment request{size} for the {topic}",
        offers={"money"},
        are_received=False,
    ),
    "coworkers": sources.Trait(
        kind="people",
        app="supervisor",
        clause="who are listed as coworkers in my contacts",
        attribute="relationship",
        having=["coworker"],
        lacking=["friend", "family", "roommate"],
    ),
    "friends": sources.Trait(
        kind="people",
        app="supervisor",
        clause="who are listed as friends in my contacts",
        attribute="relationship",
        having=["friend"],
        lacking=["coworker", "family", "roommate"],
    ),
    "emailed_songs": sources.Emails(
        kind="songs",
        clause="that someone suggested for the {topic} by email{when}",
        says=['We have to play "{name}" at the {topic}.', 'How about "{name}" for the {topic}?'],
        near_misses=['Anything but "{name}" at the {topic}, please.'],
    ),
    "texted_songs": sources.Texts(
        kind="songs",
        clause="that someone suggested for the {topic} by text{when}",
        says=['"{name}" would be perfect for the {topic}.', 'Play "{name}" at the {topic}!'],
        near_misses=['Please do not play "{name}" at the {topic}.'],
    ),
    "noted_songs": sources.Note(
        kind="songs",
        title="Music for the {topic}",
        clause='that got a yes in my note "Music for the {topic}"',
        says=["{name}: yes"],
        near_misses=["{name}: no"],
    ),
    "set_list_file": sources.File(
        kind="songs",
        folder="/setlists",
        clause="that are confirmed for the {topic} according to its file in /setlists",
        says=["{name} (confirmed)"],
        near_misses=["{name} (dropped)"],
    ),
    "songs_to_try": sources.Todos(
        kind="songs",
        clause="that an open{urgency} to-do tells me to try out for the {topic}",
        says=_TRYING_OUT,
        near_misses=_TRYING_OUT,
    ),
    "playlist": sources.Playlist(
        kind="songs", clause="that are on my playlist for the {topic}", offers={"playlist"}
    ),
    "liked": sources.Marked(
        kind="songs",
        app="music",
        clause="that I have liked in the music app",
        offers={"liked"},
        collection="likes",
        key="song_id",
        tool="music__list_liked_songs",
    ),
    "old_songs": sources.Trait(
        kind="songs",
        app="music",
        clause="that came out before 2000",
        attribute="year",
        having=range(1975, 2000),
        lacking=range(2000, 2025),
    ),
    "emailed_wants": sources.Emails(
        kind="products",
        clause="that someone asked me by email{when} to get for the {topic}",
        offers={"quantity"},
        says=[
            "Could you get {quantity} x {name} for the {topic}?",
            "We still need {quantity} x {name} for the {topic}. Please get that.",
        ],
        near_misses=["No need to shop for this: I am bringing {quantity} x {name} to the {topic}."],
    ),
    "texted_wants": sources.Texts(
        kind="products",
        clause="that someone asked me by text{when} to get for the {topic}",
        offers={"quantity"},
        says=["Please pick up {quantity} x {name} for the {topic}."],
        near_misses=["I have already bought {quantity} x {name} for the {topic}."],
    ),
    "shopping_note": sources.Note(
        kind="products",
        title="Shopping for the {topic}",
        clause='that are still to buy according to my note "Shopping for the {topic}"',
        offers={"quantity"},
        says=["To buy: {quantity} x {name}"],
        near_misses=["Bought: {quantity} x {name}"],
    ),
    "supplies_file": sources.File(
        kind="products",
        folder="/supplies",
        clause="that are missing for the {topic} according to its file in /supplies",
        offers={"quantity"},
        says=["{name}: {quantity} missing"],
        near_misses=["{name}: {quantity} packed"],
    ),
    "things_to_buy": sources.Todos(
        kind="products",
        clause="that an open{urgency} to-do tells me to buy for the {topic}",
        offers={"quantity"},
        says=_BUYING,
        near_misses=_BUYING,
    ),
    "wish_list": sources.Marked(
        kind="products",
        app="shop",
        clause="that are on my wish list",
        offers={"wished"},
        collection="wishes",
        key="product_id",
        tool="shop__show_wish_list",
    ),
    "ordered": sources.Orders(kind="products", clause="that I ordered{when} and did not cancel"),
    "well_rated": sources.Trait(
        kind="products",
        app="shop",
        clause="that are rated 4 or higher in the shop",
        attribute="rating",
        having=[4.0, 4.2, 4.5, 4.8],
        lacking=[2.7, 3.1, 3.6, 3.9],
    ),
}
