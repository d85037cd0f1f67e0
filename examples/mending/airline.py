"""Mends the world that `learn` induces from tau-bench's airline chats."""

import datetime

BAG_PRICE = 50
INSURANCE_PRICE = 30
NOW = "2024-05-15T15:00:00"


def book_reservation(
    state,
    user_id,
    origin,
    destination,
    flight_type,
    cabin,
    flights,
    passengers,
    payment_methods,
    total_baggages,
    nonfree_baggages,
    insurance,
):
    user = _find(state["users"], user_id, "user")
    segments = [_new_segment(state, wanted, cabin, len(passengers)) for wanted in flights]
    fare = sum(segment["price"] for segment in segments)
    fare += INSURANCE_PRICE if insurance == "yes" else 0
    total = fare * len(passengers) + BAG_PRICE * nonfree_baggages
    for payment in payment_methods:
        payment_id = payment["payment_id"]
        method = _find(user["payment_methods"], payment_id, f"payment method {payment_id}")
        if "amount" in method:
            if method["amount"] < payment["amount"]:
                raise ValueError(f"not enough balance in payment method {payment_id}")
            method["amount"] -= payment["amount"]
        if method["source"] == "certificate":
            del user["payment_methods"][payment_id]
    paid = sum(payment["amount"] for payment in payment_methods)
    if paid != total:
        raise ValueError(f"payment amount does not add up, total price is {total}, but paid {paid}")

    reservation_id = state["reservations"].new_key()
    user["reservations"].append(reservation_id)
    state["reservations"][reservation_id] = {
        "reservation_id": reservation_id,
        "user_id": user_id,
        "origin": origin,
        "destination": destination,
        "flight_type": flight_type,
        "cabin": cabin,
        "flights": segments,
        "passengers": passengers,
        "payment_history": payment_methods,
        "created_at": NOW,
        "total_baggages": total_baggages,
        "nonfree_baggages": nonfree_baggages,
        "insurance": insurance,
    }
    return state["reservations"][reservation_id]


def update_reservation_flights(state, reservation_id, cabin, flights, payment_id):
    reservation = _find(state["reservations"], reservation_id, "reservation")
    seats = len(reservation["passengers"])
    # A segment that stays in the same cabin keeps its price.
    kept = {_flight_key(s): s for s in reservation["flights"] if cabin == reservation["cabin"]}
    segments = [
        kept.get(_flight_key(wanted)) or _new_segment(state, wanted, cabin, seats)
        for wanted in flights
    ]
    new_fare, old_fare = (sum(s["price"] for s in x) for x in (segments, reservation["flights"]))
    _charge(state, reservation, payment_id, (new_fare - old_fare) * seats)
    reservation["flights"] = segments
    return reservation


def update_reservation_baggages(
    state, reservation_id, total_baggages, nonfree_baggages, payment_id
):
    reservation = _find(state["reservations"], reservation_id, "reservation")
    added = max(0, nonfree_baggages - reservation["nonfree_baggages"])
    _charge(state, reservation, payment_id, BAG_PRICE * added)
    reservation.update(total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)
    return reservation


def search_onestop_flight(state, origin, destination, date):
    flights = [
        {field: value for field, value in flight.items() if field != "_key"}
        for flight in state["flights"].values()
    ]
    firsts = [flight for flight in flights if (flight["origin"], flight["date"]) == (origin, date)]
    seconds = [flight for flight in flights if flight["destination"] == destination]
    return [[first, second] for first in firsts for second in seconds if _connects(first, second)]


def _connects(first, second):
    arrival, _, days_later = first["scheduled_arrival_time_est"].partition("+")
    day = datetime.date.fromisoformat(first["date"]) + datetime.timedelta(int(days_later or 0))
    return (
        second["origin"] == first["destination"]
        and second["date"] == day.isoformat()
        and second["scheduled_departure_time_est"] >= arrival
    )


def _find(records, key, noun):
    if key not in records:
        raise ValueError(f"{noun} not found")
    return records[key]


def _flight_key(segment):
    return f"{segment['flight_number']}/{segment['date']}"


def _new_segment(state, wanted, cabin, seats):
    number, date = wanted["flight_number"], wanted["date"]
    flight = state["flights"].get(_flight_key(wanted))
    if flight is None:
        raise ValueError(f"flight {number} not available on date {date}")
    if flight["available_seats"][cabin] < seats:
        raise ValueError(f"not enough seats on flight {number}")
    return {
        "flight_number": number,
        "date": date,
        "price": flight["prices"][cabin],
        "origin": flight["origin"],
        "destination": flight["destination"],
    }


def _charge(state, reservation, payment_id, amount):
    """Pay for a change to a reservation. A negative amount is a refund."""
    user = _find(state["users"], reservation["user_id"], "user")
    method = _find(user["payment_methods"], payment_id, "payment method")
    if method["source"] == "certificate":
        raise ValueError("certificate cannot be used to update reservation")
    if method["source"] == "gift_card":
        if method["amount"] < amount:
            raise ValueError("gift card balance is not enough")
        method["amount"] -= amount
    if amount:
        reservation["payment_history"].append({"payment_id": payment_id, "amount": amount})
