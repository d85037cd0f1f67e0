constants:
  STREETS: [Road, Lane, Avenue, Street]

collections:
  addresses: {key: name, noun: address}
  active_tasks: {}
  refusals: {noun: refusal of the task}

data:
  - create: addresses
    each: "['Home', 'Work']"
    values:
      name: item
      street_address: f'{randint(2, 240)} {pick(NOUNS)} {pick(STREETS)}'
      city: pick(PLACES)

tools:
  supervisor__show_active_task:
    description: The task that you were given.
    output: {instruction: string}
    reply: {instruction: "coalesce(first([task.instruction for task in active_tasks]), '')"}

  supervisor__show_account_passwords:
    description: Your supervisor's password for each app.
    output: {type: array, items: {properties: {account_name: string, password: string}}}
    reply: "[{'account_name': account.app, 'password': account.password} for account in accounts]"

  supervisor__show_addresses:
    description: Your supervisor's addresses.
    output: {type: array, items: {properties: {name: string, street_address: string, city: string}}}
    reply: addresses

  supervisor__show_payment_cards:
    description: Your supervisor's cards. The payments app knows the money on each.
    output: {type: array, items: {properties: {card_id: integer, name: string}}}
    reply: cards
