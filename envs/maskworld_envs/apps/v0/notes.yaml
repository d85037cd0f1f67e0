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
  - &auth {authenticate: args.token, realm: notes, as: user}
  - &page {type: integer, minimum: 1, default: 1}
  - &paged {page: integer, pages: integer, total: integer}
  - &paginate {page: found, number: args.page, size: 5, as: result}
  - &query {type: string, default: ""}
  - &tags {type: array, items: string}
  - &get_note {get: notes, key: args.note_id, as: note}

tools:
  notes_login:
    description: Logs in to notes, and returns the token that its other tools need.
    input: {username: string, password: string}
    output: {token: string, message: string}
    steps:
      - login: accounts
        realm: notes
        where: "[it.app, it.username, it.password] == ['notes', args.username, args.password]"
        as: token
    reply: {token: token}

  notes_logout:
    description: Ends the session of a token.
    input: {token: string}
    output: {message: string}
    steps:
      - *auth
      - logout: args.token

  notes_search:
    description: The notes whose title, content or tags hold every word of the query.
    input: {token: string, query: *query, page: *page}
    output:
      items: {type: array, items: {properties: {id: integer, title: string, tags: *tags, pinned: boolean}}}
      <<: *paged
    steps:
      - *auth
      - {find: notes, query: args.query, fields: [title, content, tags], sort: title, as: found}
      - *paginate
    reply: result

  notes_show:
    description: One note, with its content.
    input: {token: string, note_id: integer}
    output: {id: integer, title: string, content: string, tags: *tags, pinned: boolean}
    steps: [*auth, *get_note]
    reply: note

  notes_create:
    description: Writes a new note.
    input: {token: string, title: {type: string, minLength: 1}, content: string, tags: {<<: *tags, default: []}}
    output: {note_id: integer, message: string}
    steps:
      - *auth
      - {require: "args.title not in [n.title for n in notes]", code: duplicate, about: "note {args.title}"}
      - {create: notes, values: {title: args.title, content: args.content, tags: args.tags, pinned: false}, as: note}
    reply: {note_id: note.id}

  notes_edit:
    description: Replaces a note's content.
    input: {token: string, note_id: integer, content: string}
    output: {message: string}
    steps: [*auth, *get_note, {update: note, set: {content: args.content}}]

  notes_append:
    description: Adds a line to the end of a note.
    input: {token: string, note_id: integer, line: string}
    output: {message: string}
    steps: [*auth, *get_note, {update: note, set: {content: 'it.content + "\n" + args.line'}}]

  notes_add_tag:
    description: Tags a note.
    input: {token: string, note_id: integer, tag: {type: string, minLength: 1}}
    output: {tags: *tags, message: string}
    steps:
      - *auth
      - *get_note
      - {require: args.tag not in note.tags, code: duplicate, about: "tag {args.tag}"}
      - {require: len(note.tags) < 4, code: limit_reached, about: tags of a note}
      - {update: note, set: {tags: "it.tags + [args.tag]"}}
    reply: note
    summary: {verb: added, about: "tag {args.tag}"}

  notes_set_pinned:
    description: Pins or unpins a note.
    input: {token: string, note_id: integer, pinned: boolean}
    output: {pinned: boolean, message: string}
    steps: [*auth, *get_note, {update: note, set: {pinned: args.pinned}}]
    reply: note

  notes_delete:
    description: Deletes a note.
    input: {token: string, note_id: integer}
    output: {message: string}
    steps: [*auth, *get_note, {delete: note}]
