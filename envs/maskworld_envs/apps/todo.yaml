constants:
  CHORES: [Water the plants, Renew the passport, Book the dentist, Clean the oven, Return the library books,
    Change the smoke alarm's battery, File the tax return, Wash the car, Back up the laptop, Descale the kettle]

collections:
  todos: {}

data:
  - create: accounts
    if: has_every_app
    values:
      app: "'todo'"
      username: me.email
      password: f'{pick(ADJECTIVES)}-{pick(NOUNS)}-{randint(100, 999)}'
  - create: todos
    each: sample(CHORES, scaled(4, 10)) if has_every_app else []
    values:
      title: item
      due_date: add_days(today, randint(-10, 20))
      priority: pick(['normal', 'normal', 'high'])
      done: chance(0.3)

x-shared:
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: todo, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: "", description: Puts the best matches first. It leaves nothing out.}
  - &date {type: string, pattern: '^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])$', description: Such as 2025-03-04.}
  - &get_todo {get: todos, key: args.todo_id, as: todo}

tools:
  todo__login:
    description: Logs in to todo, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: todo
        where: "[it.app, it.username, it.password] == ['todo', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  todo__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  todo__search:
    description: Your to-dos, the earliest due first. Pages after the last are empty.
    input:
      access_token: *token
      query: *query
      status: {enum: [open, done, any], default: any}
      page_index: *page_index
      page_limit: *page_limit
    output: {type: array, items: {properties: {todo_id: integer, title: string, due_date: string, priority: string, done: boolean}}}
    steps:
      - *auth
      - find: todos
        where: args.status in ['any', 'done' if it.done else 'open']
        query: args.query
        fields: [title]
        rank: true
        sort: due_date
        as: found
      - *paginate
    reply: result.items

  todo__create:
    description: Adds a to-do.
    input:
      access_token: *token
      title: {type: string, minLength: 1}
      due_date: *date
      priority: {enum: [normal, high], default: normal}
    output: {todo_id: integer, message: string}
    steps:
      - *auth
      - {create: todos, values: {title: args.title, due_date: args.due_date, priority: args.priority, done: false}, as: todo}
    reply: {todo_id: todo.id}

  todo__reschedule:
    description: Changes the day on which a to-do is due.
    input: {access_token: *token, todo_id: integer, due_date: *date}
    output: {due_date: string, message: string}
    steps: [*auth, *get_todo, {update: todo, set: {due_date: args.due_date}}]
    reply: todo

  todo__complete:
    description: Marks an open to-do as done.
    input: {access_token: *token, todo_id: integer}
    output: {message: string}
    steps:
      - *auth
      - *get_todo
      - {require: not todo.done, code: wrong_state, about: "todo {args.todo_id}"}
      - {update: todo, set: {done: true}}

  todo__delete:
    description: Deletes a to-do.
    input: {access_token: *token, todo_id: integer}
    output: {message: string}
    steps: [*auth, *get_todo, {delete: todo}]
