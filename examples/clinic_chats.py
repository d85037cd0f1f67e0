"""Writes sample chat logs with rewards: a scripted agent at the front desk of a clinic.

python examples/clinic_chats.py chats.jsonl
"""

import json
import sys
from pathlib import Path

SYSTEM_PROMPT = "You run the front desk of a clinic. Never cancel a surgery."
NAMES = ("amara", "boris", "chiara", "dev", "elif", "farid", "greta", "hugo", "ines", "jonas")
KINDS = ("checkup", "vaccination", "surgery", "therapy")
ROOMS = ("Aspen", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch")
VISITS = {
    f"V{100 + n}": {
        "visit_id": f"V{100 + n}",
        "patient": f"{NAMES[n % 10]}@example.com",
        "kind": KINDS[n % 4],
        "room": ROOMS[n % 7],
        "start": f"2025-03-{1 + n * 11 % 30:02} {9 + n // 30:02}:00",
    }
    for n in range(60)
}
TOOLS = [
    {
        "name": name,
        "description": description,
        "parameters": {"properties": {argument: {"type": "string"}}, "required": [argument]},
    }
    for name, argument, description in (
        ("get_visit", "visit_id", "Shows one visit."),
        ("list_visits", "patient", "Lists the visits of a patient, by email address."),
        ("cancel_visit", "visit_id", "Cancels a visit."),
    )
]


class Chat:
    def __init__(self, request):
        self.visits = dict(VISITS)
        self.messages = [{"role": "system", "content": SYSTEM_PROMPT}]
        self.messages.append({"role": "user", "content": request})

    def say(self, text, reply=None):
        self.messages.append({"role": "assistant", "content": text})
        if reply:
            self.messages.append({"role": "user", "content": reply})

    def call(self, tool, **arguments):
        if tool == "list_visits":
            reply = [v for v in self.visits.values() if v["patient"] == arguments["patient"]]
        elif arguments["visit_id"] not in self.visits:
            reply = {"error": "visit not found"}
        elif tool == "get_visit":
            reply = self.visits[arguments["visit_id"]]
        else:
            del self.visits[arguments["visit_id"]]
            reply = {"message": "The visit was removed."}
        function = {"name": tool, "arguments": json.dumps(arguments)}
        self.messages += [
            {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]},
            {"role": "tool", "tool_call_id": "c", "content": json.dumps(reply)},
        ]
        return reply


def cancel_one(visit_id, is_careless):
    chat = Chat("Hello, I need to cancel a visit.")
    chat.say("Of course. What is the ID of the visit?", f"It is {visit_id}.")
    if chat.call("get_visit", visit_id=visit_id)["kind"] == "surgery" and not is_careless:
        chat.say("Sorry, I cannot cancel a surgery.")
        return chat
    chat.say(f"Shall I go ahead and cancel {visit_id}?", "Yes, please.")
    chat.call("cancel_visit", visit_id=visit_id)
    chat.call("get_visit", visit_id=visit_id)
    chat.say("It has been cancelled.")
    return chat


def ask_for_room(visit_id):
    chat = Chat(f"Which room is visit {visit_id} in?")
    chat.say(f"It is in {chat.call('get_visit', visit_id=visit_id)['room']}.")
    return chat


def move_away(name):
    chat = Chat(f"{name} is moving away. Cancel their last visit.")
    visits = chat.call("list_visits", patient=f"{name}@example.com")
    chat.call("cancel_visit", visit_id=max(visits, key=lambda visit: visit["start"])["visit_id"])
    chat.say("It has been cancelled.")
    return chat


def chats():
    """Yield each chat as (task id, reward, chat)."""
    for visit_id, visit in list(VISITS.items())[:36]:
        yield f"cancel-{visit_id}", 1, cancel_one(visit_id, is_careless=False)
        if visit["kind"] == "surgery":
            yield f"cancel-{visit_id}", 0, cancel_one(visit_id, is_careless=True)
    for visit_id in list(VISITS)[36:]:
        yield f"room-{visit_id}", 1, ask_for_room(visit_id)
    for name in NAMES[1::2]:  # These have no surgery.
        yield f"move-{name}", 1, move_away(name)


if __name__ == "__main__":
    rows = (
        {"task_id": task, "reward": reward, "tools": TOOLS, "messages": chat.messages}
        for task, reward, chat in chats()
    )
    Path(sys.argv[1]).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
