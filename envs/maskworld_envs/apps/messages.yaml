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
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: messages, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: ""}
  - &message {message_id: integer, sender: string, receiver: string, text: string, date: string, read: boolean}
  - &messages {type: array, items: {properties: *message}}
  - &get_message {get: messages, key: args.message_id, as: message}
  - &get_receiver {get: people, key: args.receiver_email}
  - &send
    create: messages
    as: sent
    values: {sender: user.username, receiver: args.receiver_email, text: text, date: "profiles[0].today", read: true}

tools:
  messages__login:
    description: Logs in to messages, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: messages
        where: "[it.app, it.username, it.password] == ['messages', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  messages__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  messages__search:
    description: Your messages, newest first, by their text or the other person's email. Pages after the last are empty.
    input: {access_token: *token, query: *query, page_index: *page_index, page_limit: *page_limit}
    output: *messages
    steps:
      - *auth
      - {find: messages, query: args.query, fields: [sender, receiver, text], sort: -date, as: found}
      - *paginate
    reply: result.items

  messages__list_unread:
    description: The messages that you have not marked as read, newest first. Pages after the last are empty.
    input: {access_token: *token, page_index: *page_index, page_limit: *page_limit}
    output: *messages
    steps: [*auth, {find: messages, where: not it.read, sort: -date, as: found}, *paginate]
    reply: result.items

  messages__show:
    description: One message.
    input: {access_token: *token, message_id: integer}
    output: *message
    steps: [*auth, *get_message]
    reply: message

  messages__send:
    description: Sends a message to someone your supervisor knows.
    input: {access_token: *token, receiver_email: string, text: {type: string, minLength: 1}}
    output: &sent {message_id: integer, message: string}
    steps: [*auth, *get_receiver, {let: {text: args.text}}, *send]
    reply: {message_id: sent.id}
    summary: {verb: sent, about: "message to {args.receiver_email}"}

  messages__forward:
    description: Sends a message's text on to someone else.
    input: {access_token: *token, message_id: integer, receiver_email: string}
    output: *sent
    steps: [*auth, *get_message, *get_receiver, {let: {text: message.text}}, *send]
    reply: {message_id: sent.id}
    summary: {verb: sent, about: "message to {args.receiver_email}"}

  messages__mark_read:
    description: Marks a message as read.
    input: {access_token: *token, message_id: integer}
    output: {message: string}
    steps:
      - *auth
      - *get_message
      - {require: not message.read, code: wrong_state, about: "message {args.message_id}"}
      - {update: message, set: {read: true}}

  messages__delete:
    description: Deletes a message.
    input: {access_token: *token, message_id: integer}
    output: {message: string}
    steps: [*auth, *get_message, {delete: message}]
