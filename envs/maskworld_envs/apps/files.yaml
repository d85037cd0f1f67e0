constants:
  FOLDERS: [documents, downloads, photos, work]

collections:
  files: {}

data:
  - create: files
    each: sample(NOUNS, scaled(8, 18))
    values:
      path: f"/{pick(FOLDERS)}/{lower(item)}.{pick(['txt', 'txt', 'pdf', 'tmp'])}"
      content: f'{pick(ADJECTIVES)} {lower(item)}, draft {randint(1, 9)}.'

x-shared:
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: files, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: ""}
  - &path {type: string, pattern: "^(/[^/]+)+$", description: "Such as /work/plan.txt."}
  - &listing {type: array, items: {properties: {path: string}}}
  - &get_file {get: files, where: it.path == args.path, about: "file {args.path}", as: file}
  - &free_path {require: "args.new_path not in [f.path for f in files]", code: duplicate, about: "file {args.new_path}"}

tools:
  files__login:
    description: Logs in to files, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: files
        where: "[it.app, it.username, it.password] == ['files', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  files__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  files__list:
    description: The files in a folder and below it. Pages after the last are empty.
    input: {access_token: *token, folder: {type: string, default: /}, page_index: *page_index, page_limit: *page_limit}
    output: *listing
    steps:
      - *auth
      - let: {prefix: "replace(args.folder + '/', '//', '/')"}
      - {find: files, where: "starts_with(it.path, prefix)", sort: path, as: found}
      - *paginate
    reply: result.items

  files__search:
    description: The files whose path or content hold every word of the query. Pages after the last are empty.
    input: {access_token: *token, query: *query, page_index: *page_index, page_limit: *page_limit}
    output: *listing
    steps:
      - *auth
      - {find: files, query: args.query, fields: [path, content], sort: path, as: found}
      - *paginate
    reply: result.items

  files__read:
    description: A file's content.
    input: {access_token: *token, path: *path}
    output: {path: string, content: string}
    steps: [*auth, *get_file]
    reply: file

  files__create:
    description: Writes a new file. Folders need not be made first.
    input: {access_token: *token, path: *path, content: string}
    output: {path: string, message: string}
    steps:
      - *auth
      - {require: "args.path not in [f.path for f in files]", code: duplicate, about: "file {args.path}"}
      - {create: files, values: {path: args.path, content: args.content}}
    summary: {verb: created, about: "file {args.path}"}

  files__overwrite:
    description: Replaces a file's content.
    input: {access_token: *token, path: *path, content: string}
    output: {path: string, message: string}
    steps: [*auth, *get_file, {update: file, set: {content: args.content}}]
    summary: {verb: updated, about: "file {args.path}"}

  files__move:
    description: Moves or renames a file.
    input: {access_token: *token, path: *path, new_path: *path}
    output: {new_path: string, message: string}
    steps: [*auth, *get_file, *free_path, {update: file, set: {path: args.new_path}}]
    summary: {verb: updated, about: "location of {args.path}"}

  files__copy:
    description: Copies a file.
    input: {access_token: *token, path: *path, new_path: *path}
    output: {new_path: string, message: string}
    steps: [*auth, *get_file, *free_path, {create: files, values: {path: args.new_path, content: file.content}}]
    summary: {verb: created, about: "file {args.new_path}"}

  files__delete:
    description: Deletes a file.
    input: {access_token: *token, path: *path}
    output: {message: string}
    steps: [*auth, *get_file, {delete: file}]
    summary: {verb: deleted, about: "file {args.path}"}
