"""Lists what a task may do with its targets, and what may follow."""

from maskworld_envs.apps.composed import actions
from maskworld_envs.apps.composed.actions import MAY_MOVE_MONEY, SPECIFIC, Action
from maskworld_envs.tools.state import Allowance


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
