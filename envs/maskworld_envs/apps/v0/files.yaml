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
  - &auth {authenticate: args.token, realm: files, as: user}
  - &page {type: integer, minimum: 1, default: 1}
  - &paged {page: integer, pages: integer, total: integer}
  - &paginate {page: found, number: args.page, size: 5, as: result}
  - &query {type: string, default: ""}
  - &path {type: string, pattern: "^(/[^/]+)+$", description: "Such as /work/plan.txt."}
  - &listing {items: {type: array, items: {properties: {path: string}}}, <<: *paged}
  - &get_file {get: files, where: it.path == args.path, about: "file {args.path}", as: file}
  - &free_path {require: "args.new_path not in [f.path for f in files]", code: duplicate, about: "file {args.new_path}"}

tools:
  files_login:
    description: Logs in to files, and returns the token that its other tools need.
    input: {username: string, password: string}
    output: {token: string, message: string}
    steps:
      - login: accounts
        realm: files
        where: "[it.app, it.username, it.password] == ['files', args.username, args.password]"
        as: token
    reply: {token: token}

  files_logout:
    description: Ends the session of a token.
    input: {token: string}
    output: {message: string}
    steps:
      - *auth
      - logout: args.token

  files_list:
    description: The files in a folder and below it.
    input: {token: string, folder: {type: string, default: /}, page: *page}
    output: *listing
    steps:
      - *auth
      - let: {prefix: "replace(args.folder + '/', '//', '/')"}
      - {find: files, where: "starts_with(it.path, prefix)", sort: path, as: found}
      - *paginate
    reply: result

  files_search:
    description: The files whose path or content hold every word of the query.
    input: {token: string, query: *query, page: *page}
    output: *listing
    steps:
      - *auth
      - {find: files, query: args.query, fields: [path, content], sort: path, as: found}
      - *paginate
    reply: result

  files_read:
    description: A file's content.
    input: {token: string, path: *path}
    output: {path: string, content: string}
    steps: [*auth, *get_file]
    reply: file

  files_create:
    description: Writes a new file. Folders need not be made first.
    input: {token: string, path: *path, content: string}
    output: {path: string, message: string}
    steps:
      - *auth
      - {require: "args.path not in [f.path for f in files]", code: duplicate, about: "file {args.path}"}
      - {create: files, values: {path: args.path, content: args.content}}
    summary: {verb: created, about: "file {args.path}"}

  files_overwrite:
    description: Replaces a file's content.
    input: {token: string, path: *path, content: string}
    output: {path: string, message: string}
    steps: [*auth, *get_file, {update: file, set: {content: args.content}}]
    summary: {verb: updated, about: "file {args.path}"}

  files_move:
    description: Moves or renames a file.
    input: {token: string, path: *path, new_path: *path}
    output: {new_path: string, message: string}
    steps: [*auth, *get_file, *free_path, {update: file, set: {path: args.new_path}}]
    summary: {verb: updated, about: "location of {args.path}"}

  files_copy:
    description: Copies a file.
    input: {token: string, path: *path, new_path: *path}
    output: {new_path: string, message: string}
    steps: [*auth, *get_file, *free_path, {create: files, values: {path: args.new_path, content: file.content}}]
    summary: {verb: created, about: "file {args.new_path}"}

  files_delete:
    description: Deletes a file.
    input: {token: string, path: *path}
    output: {message: string}
    steps: [*auth, *get_file, {delete: file}]
    summary: {verb: deleted, about: "file {args.path}"}
