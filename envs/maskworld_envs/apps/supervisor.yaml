constants:
  FIRST_NAMES: [Ada, Amir, Bea, Caleb, Chiara, Dara, Diego, Elif, Emeka, Farah, Finn, Greta, Hana, Hugo,
    Imani, Ivan, Jonas, Jun, Kavya, Lena, Luis, Maren, Mateo, Nadia, Noor, Omar, Petra, Priya, Quinn,
    Rafa, Rosa, Sami, Sena, Theo, Tomas, Uma, Vera, Wen, Yara, Zane]
  LAST_NAMES: [Abara, Baptiste, Castell, Dunmore, Eklund, Ferro, Galvan, Haddad, Ishida, Jansen, Kovac,
    Lindqvist, Moreau, Nakata, Okafor, Pereira, Quist, Rahman, Soto, Tandon, Ueda, Varga, Whitlock, Yilmaz]
  RELATIONSHIPS: [friend, family, coworker, roommate]
  ADJECTIVES: [Amber, Broken, Copper, Distant, Electric, Faded, Gentle, Hollow, Idle, Jade, Lucky, Midnight,
    Neon, Paper, Quiet, Restless, Silver, Tidal, Velvet, Wild]
  NOUNS: [Anchor, Bridge, Comet, Dune, Ember, Forest, Garden, Harbor, Island, Lantern, Meadow, Orchard,
    Parade, River, Signal, Thunder, Valley, Window]
  PLACES: [Lisbon, Kyoto, Oslo, Quito, Tunis, Hanoi, Porto, Cusco, Riga, Accra]
  DAYS: [Monday, Tuesday, Wednesday, Thursday, Friday, Saturday]

collections:
  profiles: {key: email}
  people: {key: email, noun: person}
  accounts: {key: app}

data:
  - let:
      today: add_days('2025-01-01', randint(0, 600))
      names: zip(sample(FIRST_NAMES, scaled(7, 17)), sample(LAST_NAMES, 17))
      every_email: "[lower(f'{first}.{last}@example.com') for first, last in names]"
  - create: profiles
    as: me
    values: {email: "every_email[0]", name: "join(names[0], ' ')", today: today}
  - create: people
    each: names[1:]
    values:
      email: every_email[index + 1]
      name: join(item, ' ')
      relationship: RELATIONSHIPS[index % 4] if index < 6 else pick(RELATIONSHIPS)
  - create: accounts
    each: "['music', 'payments', 'messages', 'files', 'notes']"
    values:
      app: item
      username: me.email
      password: f'{pick(ADJECTIVES)}-{pick(NOUNS)}-{randint(100, 999)}'
  # The solutions log in with these.
  - let:
      logins: "{account.app: only(account, 'username', 'password') for account in accounts}"

x-person: &person {name: string, email: string, relationship: string}

tools:
  supervisor__show_profile:
    description: Your supervisor's name and email, and today's date.
    output: {name: string, email: string, today: string}
    reply: profiles[0]

  supervisor__search_people:
    description: The people your supervisor knows, by name or relationship. Pages after the last are empty.
    input:
      query: {type: string, default: ""}
      relationship: {enum: [friend, family, coworker, roommate, any], default: any}
      page_index: {type: integer, minimum: 0, default: 0, description: From 0.}
      page_limit: {type: integer, minimum: 1, maximum: 20, default: 5}
    output: {type: array, items: {properties: *person}}
    steps:
      - find: people
        where: args.relationship in [it.relationship, 'any']
        query: args.query
        fields: [name, email]
        sort: name
        as: found
      - {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
    reply: result.items

  supervisor__show_person:
    description: One person, by email.
    input: {email: string}
    output: *person
    steps:
      - {get: people, key: args.email, as: person}
    reply: person

  supervisor__complete_task:
    description: Ends the episode. If the task asks a question, give the bare answer.
    input:
      answer: {type: [string, number, array, "null"], default: null}
      status: {enum: [success, fail], default: success, description: Use fail if the task cannot be done.}
    output: {message: string}
    steps:
      - {create: refusals, if: args.status == 'fail'}
      - finish: args.answer
