constants:
  EXPENSES: [groceries, taxi, concert tickets, pizza, electricity, birthday gift, coffee, parking, cinema]

collections:
  wallets: {key: owner, noun: wallet of}
  cards: {}
  payments: {}
  requests: {noun: request}

data:
  - create: wallets
    each: every_email
    values: {owner: item, balance: "randint(40000, 90000) / 100"}
  - create: cards
    each: sample(['Everyday', 'Travel', 'Savings'], 2)
    values: {name: item, available: "randint(500, 2000) if index else randint(1, 20)"}
  - create: payments
    each: "[sample([me.email, pick(people[:5]).email], 2) for n in range(scaled(8, 24))]"
    values:
      sender: item[0]
      receiver: item[1]
      amount: randint(300, 9000) / 100
      note: pick(EXPENSES)
      date: add_days(today, -1 - 2 * index)
  - create: requests
    each: sample(people, scaled(4, 8))
    values:
      requester: item.email if index % 4 else me.email
      payer: me.email if index % 4 else item.email
      amount: randint(5, 45)
      note: pick(EXPENSES)
      status: "'pending' if chance(0.75) else pick(['approved', 'denied'])"

x-shared:
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: payments, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: ""}
  - &amount {type: number, minimum: 0.01, maximum: 100000}
  - &note {type: string, default: ""}
  - &payment {payment_id: integer, sender: string, receiver: string, amount: number, note: string, date: string}
  - &my_wallet {get: wallets, key: user.username, as: wallet}
  - &get_card {get: cards, key: args.card_id, as: card}
  - &round {let: {amount: "round(args.amount, 2)"}}
  - &covered {require: wallet.balance >= amount, code: insufficient, about: wallet balance}
  - &debit {update: wallet, set: {balance: "round(it.balance - amount, 2)"}}
  - &credit {update: theirs, set: {balance: "round(it.balance + amount, 2)"}}
  - &get_request {get: requests, key: args.request_id, as: request}
  - &asked_of_me {require: request.payer == user.username, code: forbidden, about: "payment request {args.request_id}"}
  - &pending {require: request.status == 'pending', code: wrong_state, about: "payment request {args.request_id}"}

tools:
  payments__login:
    description: Logs in to payments, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: payments
        where: "[it.app, it.username, it.password] == ['payments', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  payments__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  payments__show_balance:
    description: The money in your wallet.
    input: {access_token: *token}
    output: {balance: number}
    steps: [*auth, *my_wallet]
    reply: wallet

  payments__list_cards:
    description: Your cards, with the money available on each.
    input: {access_token: *token}
    output: {type: array, items: {properties: {card_id: integer, name: string, available: number}}}
    steps: [*auth]
    reply: cards

  payments__top_up:
    description: Moves money from a card to your wallet.
    input: {access_token: *token, card_id: integer, amount: *amount}
    output: {balance: number, message: string}
    steps:
      - *auth
      - *round
      - *my_wallet
      - *get_card
      - {require: card.available >= amount, code: insufficient, about: "balance of card {args.card_id}"}
      - {update: card, set: {available: "round(it.available - amount, 2)"}}
      - {update: wallet, set: {balance: "round(it.balance + amount, 2)"}}
    reply: wallet
    summary: {verb: added, about: "sum of ${money(amount)}"}

  payments__withdraw:
    description: Moves money from your wallet to a card.
    input: {access_token: *token, card_id: integer, amount: *amount}
    output: {balance: number, message: string}
    steps:
      - *auth
      - *round
      - *my_wallet
      - *get_card
      - *covered
      - *debit
      - {update: card, set: {available: "round(it.available + amount, 2)"}}
    reply: wallet
    summary: {verb: removed, about: "sum of ${money(amount)}"}

  payments__send:
    description: Pays someone from your wallet.
    input: {access_token: *token, receiver_email: string, amount: *amount, note: *note}
    output: {payment_id: integer, balance: number, message: string}
    steps:
      - *auth
      - *round
      - *my_wallet
      - {get: wallets, key: args.receiver_email, as: theirs}
      - {require: args.receiver_email != user.username, about: receiver}
      - *covered
      - *debit
      - *credit
      - create: payments
        as: payment
        values:
          sender: user.username
          receiver: args.receiver_email
          amount: amount
          note: args.note
          date: profiles[0].today
    reply: {payment_id: payment.id, balance: wallet.balance}
    summary: {verb: sent, about: "payment of ${money(amount)}"}

  payments__search:
    description: Your payments, newest first, by the other person's email or the note. Pages after the last are empty.
    input:
      access_token: *token
      query: *query
      direction: {enum: [sent, received, both], default: both}
      page_index: *page_index
      page_limit: *page_limit
    output: {type: array, items: {properties: *payment}}
    steps:
      - *auth
      - find: payments
        where: args.direction in ['both', 'sent' if it.sender == user.username else 'received']
        query: args.query
        fields: [sender, receiver, note]
        sort: -date
        as: found
      - *paginate
    reply: result.items

  payments__show_payment:
    description: One payment.
    input: {access_token: *token, payment_id: integer}
    output: *payment
    steps: [*auth, {get: payments, key: args.payment_id, as: payment}]
    reply: payment

  payments__request:
    description: Asks someone to pay you.
    input: {access_token: *token, payer_email: string, amount: *amount, note: *note}
    output: {request_id: integer, message: string}
    steps:
      - *auth
      - *round
      - {get: wallets, key: args.payer_email}
      - {require: args.payer_email != user.username, about: payer}
      - create: requests
        as: request
        values: {requester: user.username, payer: args.payer_email, amount: amount, note: args.note, status: "'pending'"}
    reply: {request_id: request.id}

  payments__list_requests:
    description: Payment requests from you and to you. Pages after the last are empty.
    input:
      access_token: *token
      status: {enum: [pending, approved, denied, any], default: any}
      page_index: *page_index
      page_limit: *page_limit
    output:
      type: array
      items:
        properties: {request_id: integer, requester: string, payer: string, amount: number, note: string, status: string}
    steps:
      - *auth
      - {find: requests, where: "args.status in [it.status, 'any']", as: found}
      - *paginate
    reply: result.items

  payments__approve_request:
    description: Pays a pending request from your wallet.
    input: {access_token: *token, request_id: integer}
    output: {balance: number, message: string}
    steps:
      - *auth
      - *get_request
      - *asked_of_me
      - *pending
      - *my_wallet
      - let: {amount: request.amount}
      - *covered
      - {get: wallets, key: request.requester, as: theirs}
      - *debit
      - *credit
      - create: payments
        values: {sender: user.username, receiver: request.requester, amount: amount, note: request.note, date: "profiles[0].today"}
      - {update: request, set: {status: "'approved'"}}
    reply: wallet
    summary: {verb: sent, about: "payment for request {args.request_id}"}

  payments__deny_request:
    description: Turns down a pending request.
    input: {access_token: *token, request_id: integer}
    output: {status: string, message: string}
    steps: [*auth, *get_request, *asked_of_me, *pending, {update: request, set: {status: "'denied'"}}]
    reply: request

  payments__cancel_request:
    description: Withdraws a pending request of yours.
    input: {access_token: *token, request_id: integer}
    output: {message: string}
    steps:
      - *auth
      - *get_request
      - {require: request.requester == user.username, code: forbidden, about: "payment request {args.request_id}"}
      - *pending
      - delete: request
