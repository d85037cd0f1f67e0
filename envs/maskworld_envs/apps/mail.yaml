constants:
  LETTERS:
    - [Catching up, It has been too long. How is everything?]
    - [Photos, I have finally sorted the photos from last month.]
    - [That recipe, Use less sugar than it says.]
    - [New number, I have a new phone. The old number works until Friday.]
    - [Thank you, The flowers were lovely.]
    - [Quick question, Do you still have my ladder?]
    - [Reading, You would like the book that I just finished.]

collections:
  emails: {}

data:
  - create: accounts
    if: has_every_app
    values:
      app: "'mail'"
      username: me.email
      password: f'{pick(ADJECTIVES)}-{pick(NOUNS)}-{randint(100, 999)}'
  - create: emails
    each: "[[pick(people).email, pick(LETTERS), chance(0.8)] for n in range(scaled(6, 16))] if has_every_app else []"
    values:
      sender: item[0] if item[2] else me.email
      receiver: me.email if item[2] else item[0]
      subject: item[1][0]
      body: item[1][1]
      date: add_days(today, -randint(1, 30))
      folder: pick(['inbox', 'inbox', 'archive']) if item[2] else 'sent'
      read: not item[2] or chance(0.6)

x-shared:
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: mail, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: "", description: Puts the best matches first. It leaves nothing out.}
  - &header {email_id: integer, sender: string, receiver: string, subject: string, date: string, folder: string, read: boolean}
  - &get_email {get: emails, key: args.email_id, as: email}
  - &get_receiver {get: people, key: args.receiver_email}
  - &send
    create: emails
    as: sent
    values:
      sender: user.username
      receiver: args.receiver_email
      subject: subject
      body: body
      date: profiles[0].today
      folder: "'sent'"
      read: true

tools:
  mail__login:
    description: Logs in to mail, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: mail
        where: "[it.app, it.username, it.password] == ['mail', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  mail__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  mail__search:
    description: Your emails without their bodies, newest first. Pages after the last are empty.
    input:
      access_token: *token
      query: *query
      folder: {enum: [inbox, archive, sent, any], default: any}
      page_index: *page_index
      page_limit: *page_limit
    output: {type: array, items: {properties: *header}}
    steps:
      - *auth
      - find: emails
        where: args.folder in [it.folder, 'any']
        query: args.query
        fields: [sender, receiver, subject]
        rank: true
        sort: -date
        as: found
      - *paginate
    reply: result.items

  mail__show:
    description: One email, with its body. This does not mark it as read.
    input: {access_token: *token, email_id: integer}
    output: {<<: *header, body: string}
    steps: [*auth, *get_email]
    reply: email

  mail__send:
    description: Sends an email to someone your supervisor knows.
    input: {access_token: *token, receiver_email: string, subject: {type: string, minLength: 1}, body: string}
    output: &sent {email_id: integer, message: string}
    steps: [*auth, *get_receiver, {let: {subject: args.subject, body: args.body}}, *send]
    reply: {email_id: sent.id}
    summary: {verb: sent, about: "email to {args.receiver_email}"}

  mail__forward:
    description: Sends an email on to someone else.
    input: {access_token: *token, email_id: integer, receiver_email: string}
    output: *sent
    steps: [*auth, *get_email, *get_receiver, {let: {subject: "'Fwd: ' + email.subject", body: email.body}}, *send]
    reply: {email_id: sent.id}
    summary: {verb: sent, about: "email to {args.receiver_email}"}

  mail__mark_read:
    description: Marks an email as read.
    input: {access_token: *token, email_id: integer}
    output: {message: string}
    steps:
      - *auth
      - *get_email
      - {require: not email.read, code: wrong_state, about: "email {args.email_id}"}
      - {update: email, set: {read: true}}

  mail__archive:
    description: Moves an email from the inbox to the archive.
    input: {access_token: *token, email_id: integer}
    output: {folder: string, message: string}
    steps:
      - *auth
      - *get_email
      - {require: email.folder == 'inbox', code: wrong_state, about: "email {args.email_id}"}
      - {update: email, set: {folder: "'archive'"}}
    reply: email

  mail__delete:
    description: Deletes an email for good.
    input: {access_token: *token, email_id: integer}
    output: {message: string}
    steps: [*auth, *get_email, {delete: email}]
