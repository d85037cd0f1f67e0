constants:
  CHATTER: [Running ten minutes late., Did you see the game?, Call me when you can., Thanks again!,
    Lunch next week?, I left the keys with the neighbour., The photos came out great., Safe travels!]

collections:
  messages: {}

data:
  - create: messages
    each: "[sample([me.email, pick(people).email], 2) for n in range(scaled(6, 22))]"
    values:
      sender: item[0]
      receiver: item[1]
      text: pick(CHATTER)
      date: add_days(today, -2 - index)
      read: item[0] == me.email or chance(0.5)

x-shared:
  - &auth {authenticate: args.token, realm: messages, as: user}
  - &page {type: integer, minimum: 1, default: 1}
  - &paged {page: integer, pages: integer, total: integer}
  - &paginate {page: found, number: args.page, size: 5, as: result}
  - &query {type: string, default: ""}
  - &message {id: integer, sender: string, receiver: string, text: string, date: string, read: boolean}
  - &messages {items: {type: array, items: {properties: *message}}, <<: *paged}
  - &get_message {get: messages, key: args.message_id, as: message}
  - &get_receiver {get: people, key: args.receiver_email}
  - &send
    create: messages
    as: sent
    values: {sender: user.username, receiver: args.receiver_email, text: text, date: "profiles[0].today", read: true}

tools:
  messages_login:
    description: Logs in to messages, and returns the token that its other tools need.
    input: {username: string, password: string}
    output: {token: string, message: string}
    steps:
      - login: accounts
        realm: messages
        where: "[it.app, it.username, it.password] == ['messages', args.username, args.password]"
        as: token
    reply: {token: token}

  messages_logout:
    description: Ends the session of a token.
    input: {token: string}
    output: {message: string}
    steps:
      - *auth
      - logout: args.token

  messages_search:
    description: Your messages, newest first, by their text or the other person's email.
    input: {token: string, query: *query, page: *page}
    output: *messages
    steps:
      - *auth
      - {find: messages, query: args.query, fields: [sender, receiver, text], sort: -date, as: found}
      - *paginate
    reply: result

  messages_list_unread:
    description: The messages that you have not marked as read, newest first.
    input: {token: string, page: *page}
    output: *messages
    steps: [*auth, {find: messages, where: not it.read, sort: -date, as: found}, *paginate]
    reply: result

  messages_show:
    description: One message.
    input: {token: string, message_id: integer}
    output: *message
    steps: [*auth, *get_message]
    reply: message

  messages_send:
    description: Sends a message to someone your supervisor knows.
    input: {token: string, receiver_email: string, text: {type: string, minLength: 1}}
    output: &sent {message_id: integer, message: string}
    steps: [*auth, *get_receiver, {let: {text: args.text}}, *send]
    reply: {message_id: sent.id}
    summary: {verb: sent, about: "message to {args.receiver_email}"}

  messages_forward:
    description: Sends a message's text on to someone else.
    input: {token: string, message_id: integer, receiver_email: string}
    output: *sent
    steps: [*auth, *get_message, *get_receiver, {let: {text: message.text}}, *send]
    reply: {message_id: sent.id}
    summary: {verb: sent, about: "message to {args.receiver_email}"}

  messages_mark_read:
    description: Marks a message as read.
    input: {token: string, message_id: integer}
    output: {message: string}
    steps:
      - *auth
      - *get_message
      - {require: not message.read, code: wrong_state, about: "message {args.message_id}"}
      - {update: message, set: {read: true}}

  messages_delete:
    description: Deletes a message.
    input: {token: string, message_id: integer}
    output: {message: string}
    steps: [*auth, *get_message, {delete: message}]
