# Tasks in the payments app.

x-shared:
  # Steps of a setup
  - &many_payments
    create: payments
    each: "[sample([me.email, pick(people[:5]).email], 2) for n in range(24)]"
    values:
      sender: item[0]
      receiver: item[1]
      amount: randint(300, 9000) / 100
      note: pick(EXPENSES)
      date: add_days(today, -2 - 2 * index)
  - &name_unused_names
    let: {unused_names: "[name for name in FIRST_NAMES if name not in [taken[0] for taken in names]]"}
  - &add_many_people
    create: people
    each: zip(sample(unused_names, 22), sample(LAST_NAMES, 22))
    values:
      email: lower(f'{item[0]}.{item[1]}@example.com')
      name: join(item, ' ')
      relationship: pick(['friend', 'friend', 'family', 'coworker', 'coworker'])
    as: acquaintances
  - &give_them_wallets {create: wallets, each: acquaintances, values: {owner: item.email, balance: "randint(100, 900)"}}
  # Calls of a solution
  - &look_up_passwords {call: supervisor__show_account_passwords}
  - &log_in_to_payments {call: payments__login, args: logins.payments, as: payments_session}
  - &find_person {call: supervisor__search_people, args: {query: person.name}}
  - &list_requests
    call: payments__list_requests
    each: range(len(requests) // 20 + 1)
    args: {access_token: payments_session.access_token, page_index: item, page_limit: 20}
  - &list_people
    call: supervisor__search_people
    each: range(len(people) // 20 + 1)
    args: {page_index: item, page_limit: 20}
  - &done {call: supervisor__complete_task, args: {status: "'success'"}}
  - &answer {call: supervisor__complete_task, args: {status: "'success'", answer: answer}}

tasks:
  request_money:
    split: train
    difficulty: 0.1
    setup:
      - let: {person: pick(people)}
      - let:
          amount: randint(500, 9000) / 100
          reason: pick(EXPENSES)
    instruction:
      - Request ${money(amount)} from {person.name}, with the note "{reason}".
      - Ask {person.name} for {money(amount)} dollars in the payments app. The note should say "{reason}".
      - '{person.name} owes me ${money(amount)}. Send a payment request, and put "{reason}" as its note.'
    checks:
      The request was made, with its note.: >-
        any(r.payer == person.email and r.amount == amount and lower(trim(r.note)) == reason for r in requests if r not
        in before.requests)
    allow: [{create: requests, where: it.payer == person.email}]
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_payments
      - call: payments__request
        args: {payer_email: person.email, amount: amount, note: reason, access_token: payments_session.access_token}
      - *done

  cancel_small_requests:
    split: train
    difficulty: 0.4
    setup:
      - create: requests
        each: sample(people, 5)
        values:
          requester: me.email
          payer: item.email
          amount: randint(5, 45)
          note: pick(EXPENSES)
          status: "'pending'"
      - let:
          limit: 5 * randint(3, 7)
          mine: "[r for r in requests if r.requester == me.email and r.status == 'pending']"
          ids: "[r.id for r in mine if r.amount < limit]"
      - require: ids and len(ids) < len(mine)
    instruction:
      - Cancel my pending payment requests for less than ${limit}.
      - I won't chase sums under {limit} dollars. Withdraw those of my requests that are still pending.
      - Of the pending requests that I sent, keep those of ${limit} or more, and cancel the others.
    checks:
      Those requests are cancelled.: not any(r.id in ids for r in requests)
    allow: [{delete: requests, where: it.id in ids}]
    solution:
      - *look_up_passwords
      - *log_in_to_payments
      - *list_requests
      - call: payments__cancel_request
        each: ids
        args: {request_id: item, access_token: payments_session.access_token}
      - *done

  withdraw_the_excess:
    split: train
    difficulty: 0.3
    setup:
      - {get: wallets, key: me.email, as: wallet}
      - let:
          card: pick(cards)
          kept: 10 * randint(5, 35)
          amount: round(wallet.balance - kept, 2)
    instruction:
      - Leave exactly ${kept} in my wallet, and move the rest to my {card.name} card.
      - My wallet needs only {kept} dollars. Withdraw everything above that to the {card.name} card.
      - Bring my wallet's balance down to ${kept}, by a withdrawal to my card called {card.name}.
    checks:
      The wallet holds the right amount.: any(w.owner == me.email and w.balance == kept for w in wallets)
    allow:
      - update: wallets
        where: it.owner == me.email and all(w.balance >= kept for w in wallets if w.owner == me.email)
        fields: [balance]
      - update: cards
        where: it.id == card.id and all(c.available > it.available for c in cards if c.id == it.id)
        fields: [available]
    solution:
      - *look_up_passwords
      - *log_in_to_payments
      - {call: payments__show_balance, args: {access_token: payments_session.access_token}}
      - {call: payments__list_cards, args: {access_token: payments_session.access_token}}
      - call: payments__withdraw
        args: {card_id: card.id, amount: amount, access_token: payments_session.access_token}
      - *done

  spent_on_something:
    split: train
    difficulty: 0.4
    setup:
      - *many_payments
      - let:
          reason: pick([p.note for p in payments if p.sender == me.email] + EXPENSES[:1])
          spent: "[p.amount for p in payments if p.sender == me.email and p.note == reason]"
          answer: round(sum(spent), 2)
      - require: len(spent) > 1
    instruction:
      - How many dollars have I paid people for {reason}?
      - What is the total of the payments that I sent with the note "{reason}"?
      - Going by the notes on my outgoing payments, how much have I spent on {reason}?
    answer: answer
    solution:
      - *look_up_passwords
      - *log_in_to_payments
      - call: payments__search
        each: range(len(payments) // 20 + 1)
        args:
          query: reason
          direction: "'sent'"
          access_token: payments_session.access_token
          page_index: item
          page_limit: 20
      - *answer

  pay_friends_and_family:
    split: train
    difficulty: 1
    setup:
      - *name_unused_names
      - *add_many_people
      - *give_them_wallets
      - let:
          group: "[p.email for p in people if p.relationship in ['friend', 'family']]"
          amount: randint(3, 12)
      - require: len(group) >= 17
    instruction:
      - I won a raffle. Send ${amount} to each of my friends and to each member of my family.
      - Pay {amount} dollars to every contact who is a friend or family, and to nobody else.
      - Everyone among my friends and family gets a gift of ${amount}. Send each their payment.
    checks:
      Each of those people was paid once.: >-
        sorted([p.receiver for p in payments if p not in before.payments]) == sorted(group)
    allow:
      - {create: payments, where: it.receiver in group and it.amount == amount, most: len(group)}
      - {update: wallets, fields: [balance]}
    solution:
      - *look_up_passwords
      - *list_people
      - *log_in_to_payments
      - call: payments__send
        each: group
        args: {receiver_email: item, amount: amount, access_token: payments_session.access_token}
      - *done

  settle_requests_by_relationship:
    split: train
    difficulty: 1
    setup:
      - *name_unused_names
      - *add_many_people
      - *give_them_wallets
      - create: requests
        each: sample(acquaintances, 17)
        values:
          requester: item.email
          payer: me.email
          amount: randint(3, 15)
          note: pick(EXPENSES)
          status: "'pending'"
      - let:
          relationship: pick(['friend', 'family', 'coworker'])
          group: "[p.email for p in people if p.relationship == relationship]"
          asked: "[r for r in requests if r.payer == me.email and r.status == 'pending']"
          approved: "[r.id for r in asked if r.requester in group]"
          denied: "[r.id for r in asked if r.requester not in group]"
      - require: approved and denied
    instruction:
      - Approve the pending payment requests from my {relationship} contacts, and deny all other pending requests to me.
      - >-
        Answer every pending request for my money. Pay it if the requester is listed as {relationship}, and turn it down
        if not.
      - >-
        I only pay people whose relationship to me is "{relationship}". Approve or deny each pending request to me on
        that basis.
    checks:
      The requests from those people are approved.: all(r.status == 'approved' for r in requests if r.id in approved)
      The other requests are denied.: all(r.status == 'denied' for r in requests if r.id in denied)
    allow:
      - {update: requests, where: it.id in approved + denied, fields: [status]}
      - {create: payments, where: it.receiver in group, most: len(approved)}
      - {update: wallets, fields: [balance]}
    solution:
      - *look_up_passwords
      - *list_people
      - *log_in_to_payments
      - *list_requests
      - call: payments__approve_request
        each: approved
        args: {request_id: item, access_token: payments_session.access_token}
      - call: payments__deny_request
        each: denied
        args: {request_id: item, access_token: payments_session.access_token}
      - *done

  refund_a_double_payment:
    split: test
    difficulty: 0.5
    setup:
      - let: {person: pick(people)}
      - let:
          amount: randint(900, 8000) / 100
          reason: pick(EXPENSES)
          date: add_days(today, -2 * randint(1, 8))
      - create: payments
        each: range(2)
        values: {sender: person.email, receiver: me.email, amount: amount, note: reason, date: date}
    instruction:
      - Someone sent me the very same payment twice on one day. Pay one of the two back.
      - There is a duplicate among the payments that I received. Refund its amount, once, to the sender.
      - "One of my contacts paid me double by accident: same day, same amount. Return the extra payment."
    checks:
      The person was paid the right amount.: >-
        any(p.receiver == person.email and p.amount == amount for p in payments if p not in before.payments)
    allow:
      - {create: payments, where: it.receiver == person.email and it.amount == amount}
      - {update: wallets, fields: [balance]}
    solution:
      - *look_up_passwords
      - *log_in_to_payments
      - call: payments__search
        each: range(len(payments) // 20 + 1)
        args: {direction: "'received'", access_token: payments_session.access_token, page_index: item, page_limit: 20}
      - call: payments__send
        args: {receiver_email: person.email, amount: amount, access_token: payments_session.access_token}
      - *done

  net_received:
    split: test
    difficulty: 0.5
    setup:
      - *many_payments
      - let:
          person: pick(people[:5])
          received: "[p.amount for p in payments if p.sender == person.email]"
          sent: "[p.amount for p in payments if p.receiver == person.email]"
          answer: round(sum(received) - sum(sent), 2)
      - require: received and sent and answer > 0
    instruction:
      - How many dollars more has {person.name} paid me than I have paid them?
      - Take all that {person.name} has sent me, and subtract all that I have sent them. What is left?
      - Over all payments between me and {person.name}, by how much am I ahead?
    answer: answer
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_payments
      - call: payments__search
        each: range(len(payments) // 20 + 1)
        args: {query: person.email, access_token: payments_session.access_token, page_index: item, page_limit: 20}
      - *answer

  lend_or_apologise:
    split: test
    difficulty: 0.5
    setup:
      - let: {person: pick(people)}
      - {get: wallets, key: me.email, as: wallet}
      - let:
          amount: 10 * randint(8, 20)
          reserve: 10 * randint(42, 60)
          can_lend: wallet.balance - amount >= reserve
          text: pick(['Sorry, not this month', 'I cannot spare it right now'])
    instruction:
      - >-
        Lend {person.name} ${amount} if that leaves at least ${reserve} in my wallet. If not, only message them
        "{text}".
      - >-
        My wallet must not drop below ${reserve}. If I can still send {person.name} ${amount} from it, do so. Otherwise
        text them "{text}".
      - >-
        {person.name} wants to borrow ${amount}. Text them "{text}" if paying would take my wallet under ${reserve}, and
        pay them if it would not.
    checks:
      The person got the money or the message, as the balance decides.: >-
        any(p not in before.payments for p in payments) if can_lend else any(m.receiver == person.email and trim(m.text)
        == trim(text) for m in messages)
    allow:
      - {create: payments, where: can_lend and it.receiver == person.email and it.amount == amount}
      - {update: wallets, fields: [balance]}
      - {create: messages, where: not can_lend and it.receiver == person.email}
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_payments
      - {call: payments__show_balance, args: {access_token: payments_session.access_token}}
      - call: payments__send
        if: can_lend
        args: {receiver_email: person.email, amount: amount, access_token: payments_session.access_token}
      - {call: messages__login, args: logins.messages, as: messages_session}
      - call: messages__send
        if: not can_lend
        args: {receiver_email: person.email, text: text, access_token: messages_session.access_token}
      - *done
