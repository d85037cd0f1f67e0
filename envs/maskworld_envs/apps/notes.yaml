constants:
  TOPICS: [Reading list, Garden plan, Gift ideas, Meeting agenda, Recipe, Packing list, Budget, Repairs,
    Films to watch, Running log, Book club, Errands]
  TAGS: [home, work, travel, ideas]

collections:
  notes: {}

data:
  - create: notes
    each: sample(TOPICS, scaled(5, 12))
    values:
      title: item
      content: f'Remember the {lower(pick(ADJECTIVES))} {lower(pick(NOUNS))}.'
      tags: sample(TAGS, randint(1, 2))
      pinned: chance(0.2)

x-shared:
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: notes, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: ""}
  - &tags {type: array, items: string}
  - &get_note {get: notes, key: args.note_id, as: note}

tools:
  notes__login:
    description: Logs in to notes, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: notes
        where: "[it.app, it.username, it.password] == ['notes', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  notes__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  notes__search:
    description: The notes whose title, content or tags hold every word of the query. Pages after the last are empty.
    input: {access_token: *token, query: *query, page_index: *page_index, page_limit: *page_limit}
    output: {type: array, items: {properties: {note_id: integer, title: string, tags: *tags, pinned: boolean}}}
    steps:
      - *auth
      - {find: notes, query: args.query, fields: [title, content, tags], sort: title, as: found}
      - *paginate
    reply: result.items

  notes__show:
    description: One note, with its content.
    input: {access_token: *token, note_id: integer}
    output: {note_id: integer, title: string, content: string, tags: *tags, pinned: boolean}
    steps: [*auth, *get_note]
    reply: note

  notes__create:
    description: Writes a new note.
    input: {access_token: *token, title: {type: string, minLength: 1}, content: string, tags: {<<: *tags, default: []}}
    output: {note_id: integer, message: string}
    steps:
      - *auth
      - {require: "args.title not in [n.title for n in notes]", code: duplicate, about: "note {args.title}"}
      - {create: notes, values: {title: args.title, content: args.content, tags: args.tags, pinned: false}, as: note}
    reply: {note_id: note.id}

  notes__edit:
    description: Replaces a note's content.
    input: {access_token: *token, note_id: integer, content: string}
    output: {message: string}
    steps: [*auth, *get_note, {update: note, set: {content: args.content}}]

  notes__append:
    description: Adds a line to the end of a note.
    input: {access_token: *token, note_id: integer, line: string}
    output: {message: string}
    steps: [*auth, *get_note, {update: note, set: {content: 'it.content + "\n" + args.line'}}]

  notes__add_tag:
    description: Tags a note.
    input: {access_token: *token, note_id: integer, tag: {type: string, minLength: 1}}
    output: {tags: *tags, message: string}
    steps:
      - *auth
      - *get_note
      - {require: args.tag not in note.tags, code: duplicate, about: "tag {args.tag}"}
      - {require: len(note.tags) < 4, code: limit_reached, about: tags of a note}
      - {update: note, set: {tags: "it.tags + [args.tag]"}}
    reply: note
    summary: {verb: added, about: "tag {args.tag}"}

  notes__set_pinned:
    description: Pins or unpins a note.
    input: {access_token: *token, note_id: integer, pinned: boolean}
    output: {pinned: boolean, message: string}
    steps: [*auth, *get_note, {update: note, set: {pinned: args.pinned}}]
    reply: note

  notes__delete:
    description: Deletes a note.
    input: {access_token: *token, note_id: integer}
    output: {message: string}
    steps: [*auth, *get_note, {delete: note}]
