"""The sources, filters and actions that tasks are composed of, each with its wording.

The task that a seed gives depends on the order of these tables.
"""

from collections.abc import Callable
from typing import NamedTuple

from maskworld_envs.apps.composed import actions, sources
from maskworld_envs.apps.composed.actions import MAY_MOVE_MONEY, SPECIFIC, Action
from maskworld_envs.apps.composed.sources import Source
from maskworld_envs.apps.composed.views import Entry, Terms
from maskworld_envs.tools.state import Allowance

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


class Filter(NamedTuple):
    """A condition on a selection's entries. It suits the sources whose clause has its slot."""

    slot: str
    phrase: str
    holds: Callable[[Entry, Terms], bool]


FILTERS = {
    "all": Filter("", "", lambda entry, terms: True),
    "recent": Filter("when", " in the last {days} days", lambda e, terms: e.days_ago < terms.days),
    "older": Filter("when", " more than {days} days ago", lambda e, terms: e.days_ago > terms.days),
    "large": Filter("size", " of more than ${limit}", lambda e, terms: e.amount > terms.limit),
    "small": Filter("size", " of less than ${limit}", lambda e, terms: e.amount < terms.limit),
    "overdue": Filter("urgency", ", overdue", lambda entry, terms: entry.due_in < 0),
    "urgent": Filter("urgency", ", high-priority", lambda entry, terms: entry.is_urgent),
}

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


def _todo(kind: str, verb: str) -> Action:
    """Return the action that adds a to-do for each target, titled with the verb and its name."""
    return actions.Create(
        needs={kind},
        clashes={"todo"},
        phrasings=["Add a to-do for each of {them}.", "Make one to-do for each of {them}."],
        details=f'Title each "{verb} X", where X is the {{name}}. All are due in {{days}} days.',
        tool="todo__create",
        collection="todos",
        fields=lambda view, target: {
            "title": f"{verb} {view.name(target.subject)}",
            "due_date": view.date_in(view.terms.days),
        },
        condition="not it.done",
    )


ACTIONS: dict[str, Action] = {
    "text": actions.Create(
        needs={"people"},
        phrasings=['Text "{text}" to each of {them}.', 'Send the text "{text}" to each of {them}.'],
        tool="messages__send",
        collection="messages",
        fields=lambda view, target: {"receiver": target.subject, "text": view.terms.text},
        arguments={"receiver": "receiver_email"},
    ),
    "email": actions.Create(
        needs={"people"},
        phrasings=["Email each of {them}.", "Send one email to each of {them}."],
        details='The subject is "Plans for the {topic}", and the body is "{text}".',
        tool="mail__send",
        collection="emails",
        fields=lambda view, target: {
            "receiver": target.subject,
            "subject": f"Plans for the {view.terms.topic}",
            "body": view.terms.text,
        },
        arguments={"receiver": "receiver_email"},
    ),
    "pay": actions.Create(
        needs={"debt"},
        weight=SPECIFIC,
        phrasings=["Pay each of {them}.", "Send what I owe to each of {them}."],
        details='Take each amount from the {noun}, and give the payments the note "{topic}".',
        tool="payments__send",
        collection="payments",
        fields=lambda view, target: {
            "receiver": target.subject,
            "amount": target.amount,
            "note": view.terms.topic,
        },
        arguments={"receiver": "receiver_email"},
        also_allows=[MAY_MOVE_MONEY],
    ),
    "request_shares": actions.Create(
        needs={"claim"},
        weight=SPECIFIC,
        phrasings=["Send a payment request to each of {them}.", "Request the money from {them}."],
        details="Take each amount from the {noun}.",
        tool="payments__request",
        collection="requests",
        fields=lambda view, target: {"payer": target.subject, "amount": target.amount},
        arguments={"payer": "payer_email"},
    ),
    "request_fee": actions.Create(
        needs={"people"},
        clashes={"money"},
        phrasings=[
            "Send a payment request for ${fee} to each of {them}.",
            "Request ${fee} in the payments app from each of {them}.",
        ],
        tool="payments__request",
        collection="requests",
        fields=lambda view, target: {"payer": target.subject, "amount": view.terms.fee},
        arguments={"payer": "payer_email"},
    ),
    "approve": actions.Change(
        needs={"request"},
        weight=SPECIFIC,
        phrasings=["Approve the request of each of {them}.", "Accept the requests of {them}."],
        details="Leave all other requests alone.",
        tool="payments__approve_request",
        collection="requests",
        argument="request_id",
        sets=("status", "approved"),
        # Approving makes a payment. There is one for each request, and the goal counts them.
        also_allows=[
            MAY_MOVE_MONEY,
            Allowance(
                change="create",
                collection="payments",
                where="len(payments) - len(before.payments) == "
                "len([r for r in requests if r not in before.requests])",
            ),
        ],
    ),
    "deny": actions.Change(
        needs={"request"},
        weight=SPECIFIC,
        phrasings=["Deny the request of each of {them}.", "Turn down the requests of {them}."],
        details="Leave all other requests alone.",
        tool="payments__deny_request",
        collection="requests",
        argument="request_id",
        sets=("status", "denied"),
    ),
    "plan_calls": _todo("people", "Call"),
    "like": actions.Create(
        needs={"songs"},
        clashes={"liked"},
        phrasings=["Like each of {them}.", "Give a like to all of {them}."],
        tool="music__like_song",
        collection="likes",
        fields=lambda view, target: {"song_id": target.subject},
    ),
    "unlike": actions.Change(
        needs={"liked"},
        weight=SPECIFIC,
        phrasings=["Unlike each of {them}.", "Take back my like from each of {them}."],
        tool="music__unlike_song",
        collection="likes",
        argument="song_id",
        key="song_id",
    ),
    "make_playlist": actions.MakePlaylist(
        needs={"songs"},
        phrasings=["Make a new playlist of {them}.", "Start a playlist with {them}."],
        details='Call it "Best of the {topic}".',
        title="Best of the {topic}",
    ),
    "trim_playlist": actions.TrimPlaylist(
        needs={"playlist"},
        weight=SPECIFIC,
        phrasings=["Remove {them}.", "Take out each of {them}."],
        details="Only that playlist should change.",
    ),
    "plan_practice": _todo("songs", "Learn"),
    "add_up_plays": actions.Question(
        needs={"songs"},
        phrasings=["Add up the plays of {them}.", "Tell me the total play count of {them}."],
        answer=lambda view, targets: sum(view.subjects[t.subject]["plays"] for t in targets),
    ),
    "fill_cart": actions.FillCart(
        needs={"products"},
        phrasings=["Fill my cart with {them}.", "Add to my cart all of {them}."],
        details="{how_many} Do not order yet.",
    ),
    "order": actions.Order(
        needs={"products"},
        phrasings=["Order {them}.", "Buy all of {them}."],
        details="{how_many} Make it one order to my {address} address, on my {card} card.",
    ),
    "wish": actions.Create(
        needs={"products"},
        clashes={"wished"},
        phrasings=["Add to my wish list all of {them}.", "Put on my wish list each of {them}."],
        tool="shop__add_to_wish_list",
        collection="wishes",
        fields=lambda view, target: {"product_id": target.subject},
    ),
    "unwish": actions.Change(
        needs={"wished"},
        weight=SPECIFIC,
        phrasings=["Remove {them}.", "Cross off each of {them}."],
        details="Only my wish list should change.",
        tool="shop__remove_from_wish_list",
        collection="wishes",
        argument="product_id",
        key="product_id",
    ),
    "add_up_prices": actions.Question(
        needs={"products"},
        phrasings=["Work out what the shop would charge for {them}."],
        details="{how_many} Just tell me the total, and leave my cart alone.",
        answer=lambda view, targets: round(
            sum(view.subjects[t.subject]["price"] * t.quantity for t in targets), 2
        ),
    ),
    "add_up_amounts": actions.Question(
        needs={"money"},
        phrasings=["Add up the amounts for {them}.", "Tell me the total amount for {them}."],
        details="Take each amount from the {noun}.",
        answer=lambda view, targets: round(sum(target.amount for target in targets), 2),
    ),
    "write_list": actions.WriteList(
        needs=set(),
        phrasings=["Make a list of {them}.", "I need a file with {them}."],
        details="Save it as /lists/chosen.txt, with one {name} on each line and nothing else.",
        path="/lists/chosen.txt",
    ),
    "name": actions.Question(
        needs=set(),
        phrasings=["Name {them}.", "List {them}."],
        details="Answer with just the {name}s, separated by commas.",
        answer=actions.names_of,
    ),
}

FOLLOW_UPS: dict[str, Action] = {
    "archive": actions.Change(
        needs={"mail"},
        phrasings=["Then archive the emails that you acted on."],
        tool="mail__archive",
        collection="emails",
        argument="email_id",
        sets=("folder", "archive"),
    ),
    "mark_read": actions.Change(
        needs={"messages"},
        phrasings=["Then mark the texts that you acted on as read."],
        tool="messages__mark_read",
        collection="messages",
        argument="message_id",
        sets=("read", True),
    ),
    "delete_texts": actions.Change(
        needs={"messages"},
        phrasings=["Then delete the texts that you acted on."],
        tool="messages__delete",
        collection="messages",
        argument="message_id",
    ),
    "tick_off": actions.Change(
        needs={"todo"},
        phrasings=["Then mark the to-dos that you acted on as done."],
        tool="todo__complete",
        collection="todos",
        argument="todo_id",
        sets=("done", True),
    ),
}
"""One of these may follow an action, and tidies up the selection's records of the targets."""
