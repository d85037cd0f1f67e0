# Tasks in the messages app.

x-shared:
  # Steps of a setup
  - &they_write
    create: messages
    values: {sender: person.email, receiver: me.email, text: their_text, date: "add_days(today, -1)", read: false}
    as: message
  # Allowed changes
  - &may_mark_theirs_read {update: messages, where: it.sender == person.email, fields: [read]}
  - &may_tell_group {create: messages, where: it.receiver in group, most: len(group)}
  # Calls of a solution
  - &look_up_passwords {call: supervisor__show_account_passwords}
  - &log_in_to_messages {call: messages__login, args: logins.messages, as: messages_session}
  - &list_people
    call: supervisor__search_people
    each: range(len(people) // 20 + 1)
    args: {page_index: item, page_limit: 20}
  - &done {call: supervisor__complete_task, args: {status: "'success'"}}

tasks:
  forward_their_latest:
    split: train
    difficulty: 0.3
    setup:
      - let:
          pair: sample(people, 2)
          person: pair[0]
          text: f'Meet at the {pick(NOUNS)} Cafe on {pick(DAYS)}.'
          their_text: text
      - *they_write
      - let: {receiver: "pair[1]"}
    instruction:
      - Forward the latest message that {person.name} sent me to {receiver.name}.
      - "{receiver.name} should see the last thing that {person.name} wrote to me. Pass it on unchanged."
      - Take my newest message from {person.name}, and send the same text to {receiver.name}.
    checks:
      The message was forwarded.: any(m.receiver == receiver.email and trim(m.text) == trim(text) for m in messages)
    allow:
      - {create: messages, where: it.receiver == receiver.email}
      - *may_mark_theirs_read
    solution:
      - *look_up_passwords
      - {call: supervisor__search_people, args: {query: person.name}}
      - *log_in_to_messages
      - call: messages__search
        args: {query: person.email, page_limit: 20, access_token: messages_session.access_token}
      - {call: supervisor__search_people, args: {query: receiver.name}}
      - call: messages__forward
        args: {message_id: message.id, receiver_email: receiver.email, access_token: messages_session.access_token}
      - *done

  mark_a_group_read:
    split: train
    difficulty: 0.4
    setup:
      - create: messages
        each: sample(people, 6)
        values: {sender: item.email, receiver: me.email, text: pick(CHATTER), date: "add_days(today, -1)", read: false}
      - let:
          relationship: pick(RELATIONSHIPS)
          group: "[p.email for p in people if p.relationship == relationship]"
          ids: "[m.id for m in messages if m.sender in group and not m.read]"
      - require: len(ids) > 1
    instruction:
      - Mark all unread messages from my {relationship} contacts as read. Leave the others unread.
      - I have seen what everyone listed as {relationship} wrote to me. Mark just their messages read.
      - Among my unread messages, mark as read those whose sender's relationship to me is "{relationship}".
    checks:
      Those messages are read.: all(m.read for m in messages if m.id in ids)
    allow: [{update: messages, where: it.id in ids, fields: [read]}]
    solution:
      - *look_up_passwords
      - *list_people
      - *log_in_to_messages
      - call: messages__list_unread
        each: range(len(messages) // 20 + 1)
        args: {access_token: messages_session.access_token, page_index: item, page_limit: 20}
      - {call: messages__mark_read, each: ids, args: {message_id: item, access_token: messages_session.access_token}}
      - *done

  delete_promotions:
    split: train
    difficulty: 0.8
    setup:
      - let: {word: "pick(['voucher', 'lottery', 'discount'])"}
      - create: messages
        each: range(randint(18, 26))
        values:
          sender: f'{lower(pick(NOUNS))}@shop.example'
          receiver: me.email
          text: f'Your {lower(pick(ADJECTIVES))} {word} is waiting!'
          date: add_days(today, -randint(2, 30))
          read: chance(0.5)
        as: promotions
      - let: {person: pick(people)}
      - let:
          ids: "[m.id for m in promotions]"
          their_text: f'Did you ever use that {word}?'
      - *they_write
    instruction:
      - Delete every message that mentions "{word}", unless it is from one of my contacts.
      - Strangers keep texting me about a {word}. Delete all of those messages, but none from people I know.
      - Remove the "{word}" spam from my messages. Anything that a contact of mine sent is not spam.
    checks:
      The spam is deleted.: not any(m.id in ids for m in messages)
    allow:
      - {delete: messages, where: it.id in ids}
      - {update: messages, where: it.id in ids, fields: [read]}
    solution:
      - *look_up_passwords
      - *list_people
      - *log_in_to_messages
      - call: messages__search
        each: range(len(ids + ids) // 20 + 1)
        args: {query: word, access_token: messages_session.access_token, page_index: item, page_limit: 20}
      - {call: messages__delete, each: ids, args: {message_id: item, access_token: messages_session.access_token}}
      - *done

  invite_all_but_one_group:
    split: train
    difficulty: 0.9
    setup:
      - let: {unused_names: "[name for name in FIRST_NAMES if name not in [taken[0] for taken in names]]"}
      - create: people
        each: zip(sample(unused_names, 22), sample(LAST_NAMES, 22))
        values:
          email: lower(f'{item[0]}.{item[1]}@example.com')
          name: join(item, ' ')
          relationship: pick(['friend', 'friend', 'family', 'coworker', 'coworker'])
        as: acquaintances
      - {create: wallets, each: acquaintances, values: {owner: item.email, balance: "randint(100, 900)"}}
      - let:
          relationship: pick(['friend', 'coworker'])
          group: "[p.email for p in people if p.relationship != relationship]"
          text: f'Party at my place on {pick(DAYS)}'
      - require: len(group) >= 17
    instruction:
      - Send "{text}" to all my contacts, except those listed as {relationship}.
      - Everyone I know who is not a {relationship} should get the message "{text}", once.
      - Leaving out each {relationship}, text every one of my contacts "{text}".
    checks:
      Each of those people was sent the message once.: >-
        sorted([m.receiver for m in messages if trim(m.text) == trim(text) and m not in before.messages]) ==
        sorted(group)
    allow: [*may_tell_group]
    solution:
      - *look_up_passwords
      - *list_people
      - *log_in_to_messages
      - call: messages__send
        each: group
        args: {receiver_email: item, text: text, access_token: messages_session.access_token}
      - *done

  answer_invitations:
    split: test
    difficulty: 0.7
    setup:
      - let:
          hosts: sample(people, scaled(3, 6))
          free_days: sample(DAYS, 3)
          invitations: "[[p.email, pick(DAYS)] for p in hosts]"
          accepted: sorted([email for email, day in invitations if day in free_days])
          refused: sorted([email for email, day in invitations if day not in free_days])
          group: accepted + refused
      - require: accepted and refused
      - create: messages
        each: invitations
        values:
          sender: item[0]
          receiver: me.email
          text: f'Dinner on {item[1]}?'
          date: add_days(today, -1)
          read: false
    instruction:
      - >-
        Reply to each message that invites me to dinner. I am free only on {join(free_days)}. Write "Yes" or "No", and
        nothing more.
      - >-
        My free evenings: {join(free_days)}. Answer every dinner invitation in my messages with just "Yes" if it is on
        one of them, or else just "No".
      - >-
        Several people texted me about dinner. Send "No" to each, unless their day is one of {join(free_days)}; then
        send "Yes".
    checks:
      The invitations on free days got a yes.: >-
        sorted([m.receiver for m in messages if lower(trim(m.text)) == 'yes']) == accepted
      The other invitations got a no.: sorted([m.receiver for m in messages if lower(trim(m.text)) == 'no']) == refused
    allow:
      - *may_tell_group
      - {update: messages, where: it.sender in group, fields: [read]}
    solution:
      - *look_up_passwords
      - *log_in_to_messages
      - {call: messages__search, args: {query: "'dinner'", page_limit: 20, access_token: messages_session.access_token}}
      - call: messages__send
        each: accepted
        args: {receiver_email: item, text: "'Yes'", access_token: messages_session.access_token}
      - call: messages__send
        each: refused
        args: {receiver_email: item, text: "'No'", access_token: messages_session.access_token}
      - *done

  who_has_it:
    split: test
    difficulty: 0.2
    setup:
      - let:
          pair: sample(people, 2)
          person: pair[0]
          thing: pick(['umbrella', 'drill', 'tent', 'ladder'])
          their_text: f'I have your {thing}.'
          answer: person.name
      - *they_write
      - create: messages
        values:
          sender: pair[1].email
          receiver: me.email
          text: f'No, I never had your {thing}.'
          date: today
          read: true
    instruction:
      - Going by my messages, who has my {thing}? Give their full name.
      - Someone texted that they have my {thing}. What is that person's first and last name?
      - I cannot find my {thing}. Search my messages, and answer with the full name of whoever has it.
    answer: answer
    allow: [*may_mark_theirs_read]
    solution:
      - *look_up_passwords
      - *log_in_to_messages
      - {call: messages__search, args: {query: thing, access_token: messages_session.access_token}}
      - {call: supervisor__show_person, args: {email: person.email}}
      - {call: supervisor__complete_task, args: {status: "'success'", answer: answer}}
