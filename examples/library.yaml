# A whole tool world in one file. Try it:  maskworld play --world examples/library.yaml
version: 2
name: library
description: A lending library.

collections:
  books: {}
  loans: {id_format: "L-{n}"}

tools:
  search_books:
    description: Finds books by title or author.
    input:
      query: string
      page: {type: integer, minimum: 1, default: 1}
    steps:
      - {find: books, query: args.query, fields: [title, author], sort: title, as: found}
      - {page: found, number: args.page, size: 5, as: result}
    reply: result

  borrow_book:
    description: Lends one copy of a book.
    input: {book_id: integer}
    output: {loan_id: string, due_date: string, message: string}
    steps:
      - {get: books, key: args.book_id, as: book}
      - {require: book.copies > 0, code: insufficient, about: "stock of book {book.id}"}
      - {update: book, set: {copies: it.copies - 1}}
      - {create: loans, values: {book_id: book.id}, as: loan}
    reply: loan  # It has no due_date, so one is invented and remembered.

data:
  - create: books
    each: range(scaled(5, 30))
    values: {title: "fake('title')", author: "fake('author')", copies: "randint(0, 3)"}

tasks:
  borrow:
    setup:
      - let: {book: pick(books)}
      - require: book.copies > 0
    instruction: Borrow "{book.title}".
    checks: {The book is on loan.: any(loan.book_id == book.id for loan in loans)}
    allow:
      - {create: loans}
      - {update: books, where: it.id == book.id, fields: [copies]}
    solution:
      - {call: search_books, args: {query: book.title}, as: found}
      - {call: borrow_book, args: {book_id: "found.items[0].id"}}
