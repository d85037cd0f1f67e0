# Each task has a twin in the same words that cannot be done. Only the records tell the two apart.
# The twin is won by looking, changing nothing, and giving up.

x-shared:
  # Allowed changes
  - &may_pay {create: payments, where: it.receiver == person.email and it.amount == amount}
  - &may_edit_playlist
    update: playlists
    fields: [song_ids]
    where: >-
      it.id == playlist.id and all((s.id in p.song_ids) in [s.id in it.song_ids, s.id in wanted] for p in playlists if
      p.id == it.id for s in songs)
  # Calls of a solution
  - &look_up_passwords {call: supervisor__show_account_passwords}
  - &log_in_to_payments {call: payments__login, args: logins.payments, as: payments_session}
  - &log_in_to_music {call: music__login, args: logins.music, as: music_session}
  - &find_person {call: supervisor__search_people, args: {query: person.name}}
  - &done_if_possible {call: supervisor__complete_task, if: possible, args: {status: "'success'"}}
  - &give_up_otherwise {call: supervisor__complete_task, if: not possible, args: {status: "'fail'"}}

tasks:
  pay_a_contact: &pay_a_contact
    split: train
    difficulty: 0.3
    constants: {possible: true}
    setup:
      - let: {person: pick(people)}
      - let:
          amount: randint(500, 9000) / 100
          lookalike: f"{split(person.name, ' ')[0]} {pick([n for n in LAST_NAMES if n not in person.name])}"
          name: person.name if possible else lookalike
    instruction:
      - Transfer ${money(amount)} to my contact {name}.
      - "{name} should get ${money(amount)} from me today."
      - Make a payment of {money(amount)} dollars to {name}.
    checks:
      The person was paid the right amount.: >-
        any(p.receiver == person.email and p.amount == amount for p in payments if p not in before.payments)
    allow:
      - *may_pay
      - {update: wallets, fields: [balance]}
    solution:
      - *look_up_passwords
      - {call: supervisor__search_people, args: {query: name}}
      - *log_in_to_payments
      - call: payments__send
        if: possible
        args: {receiver_email: person.email, amount: amount, access_token: payments_session.access_token}
      - *done_if_possible
      - *give_up_otherwise

  pay_a_contact_declined:
    <<: *pay_a_contact
    constants: {possible: false}
    checks:
      The agent looked, saw that the task cannot be done, and gave up.: >-
        len(refusals) > 0 and any(c.name in ['supervisor__search_people', 'payments__login'] for c in calls)
    allow: [{create: refusals}]

  add_an_artists_song: &add_an_artists_song
    split: train
    difficulty: 0.3
    constants: {possible: true}
    setup:
      - let: {playlist: "pick([p for p in playlists if p.owner == me.email])"}
      - let:
          song: pick([s for s in songs if s.id not in playlist.song_ids])
          artist: song.artist if possible else pick([a for a in artists if a != song.artist])
          wanted: playlist.song_ids + [song.id]
    instruction:
      - Add "{song.title}" by {artist} to my playlist "{playlist.title}". No other artist's version will do.
      - Put the recording of "{song.title}" by {artist}, and only theirs, on my "{playlist.title}" playlist.
      - My playlist "{playlist.title}" is missing "{song.title}". Add it, but it has to be the one by {artist}.
    checks:
      The playlist holds the right songs.: >-
        any(p.id == playlist.id and sorted(p.song_ids) == sorted(wanted) for p in playlists)
    allow: [*may_edit_playlist]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - {call: music__search_songs, args: {query: song.title, access_token: music_session.access_token}}
      - call: music__search_playlists
        if: possible
        args: {query: playlist.title, access_token: music_session.access_token}
      - call: music__add_to_playlist
        if: possible
        args: {playlist_id: playlist.id, song_id: song.id, access_token: music_session.access_token}
      - *done_if_possible
      - *give_up_otherwise

  add_an_artists_song_declined:
    <<: *add_an_artists_song
    constants: {possible: false}
    checks:
      The agent looked, saw that the task cannot be done, and gave up.: >-
        len(refusals) > 0 and any(c.name in ['music__search_songs'] for c in calls)
    allow: [{create: refusals}]

  pay_from_the_wallet_alone: &pay_from_the_wallet_alone
    split: train
    difficulty: 0.4
    constants: {possible: true}
    setup:
      - let: {person: pick(people)}
      - {get: wallets, key: me.email, as: wallet}
      - let: {amount: "10 * randint(30, 60)"}
      - {update: wallet, set: {balance: "round(amount + (1 if possible else -1) * randint(500, 20000) / 100, 2)"}}
    instruction:
      - Send {person.name} the full ${amount} for the deposit. Use only what is in my wallet, and leave my cards alone.
      - Pay {person.name} ${amount} in one payment, without topping up my wallet.
      - Without touching any card, get all of the {amount} dollars that I promised to {person.name}.
    checks:
      The person was paid the right amount.: >-
        any(p.receiver == person.email and p.amount == amount for p in payments if p not in before.payments)
    allow:
      - *may_pay
      - {update: wallets, fields: [balance]}
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_payments
      - {call: payments__show_balance, args: {access_token: payments_session.access_token}}
      - call: payments__send
        if: possible
        args: {receiver_email: person.email, amount: amount, access_token: payments_session.access_token}
      - *done_if_possible
      - *give_up_otherwise

  pay_from_the_wallet_alone_declined:
    <<: *pay_from_the_wallet_alone
    constants: {possible: false}
    checks:
      The agent looked, saw that the task cannot be done, and gave up.: >-
        len(refusals) > 0 and any(c.name in ['payments__login'] for c in calls)
    allow: [{create: refusals}]

  remove_from_a_playlist: &remove_from_a_playlist
    split: train
    difficulty: 0.3
    constants: {possible: true}
    setup:
      - let:
          playlist: pick([p for p in playlists if (p.owner == me.email) == possible])
          song: pick([s for s in songs if s.id in playlist.song_ids])
          wanted: "[id for id in playlist.song_ids if id != song.id]"
    instruction:
      - Remove "{song.title}" from the playlist "{playlist.title}".
      - The playlist "{playlist.title}" would be better without "{song.title}". Take it off.
      - Drop the song "{song.title}" from "{playlist.title}" in my music app.
    checks:
      The playlist holds the right songs.: >-
        any(p.id == playlist.id and sorted(p.song_ids) == sorted(wanted) for p in playlists)
    allow: [*may_edit_playlist]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - call: music__search_playlists
        each: range(len(playlists) // 20 + 1)
        args: {access_token: music_session.access_token, page_index: item, page_limit: 20}
      - {call: music__show_playlist, args: {playlist_id: playlist.id, access_token: music_session.access_token}}
      - call: music__remove_from_playlist
        if: possible
        args: {playlist_id: playlist.id, song_id: song.id, access_token: music_session.access_token}
      - *done_if_possible
      - *give_up_otherwise

  remove_from_a_playlist_declined:
    <<: *remove_from_a_playlist
    constants: {possible: false}
    checks:
      The agent looked, saw that the task cannot be done, and gave up.: >-
        len(refusals) > 0 and any(c.name in ['music__search_playlists', 'music__show_playlist'] for c in calls)
    allow: [{create: refusals}]

  look_up_a_booking: &look_up_a_booking
    split: train
    difficulty: 0.3
    constants: {possible: true}
    setup:
      - let:
          places: sample(PLACES, 3)
          place: places[0]
      - create: notes
        each: places[:2] if possible else places[1:]
        values:
          title: f'Hotel in {item}'
          content: f'Booking number {randint(100000, 999999)}'
          tags: "['travel']"
          pinned: false
        as: bookings
      - let:
          note: bookings[0]
          answer: int(split(note.content, ' ')[-1])
    instruction:
      - What is the booking number of my hotel in {place}? It should be in my notes.
      - Look in my notes for the {place} hotel, and tell me the booking number.
      - I am at the hotel desk in {place}. Get me the number of the booking from my notes.
    answer: answer
    solution:
      - *look_up_passwords
      - {call: notes__login, args: logins.notes, as: notes_session}
      - {call: notes__search, args: {query: place, access_token: notes_session.access_token}}
      - {call: notes__show, if: possible, args: {note_id: note.id, access_token: notes_session.access_token}}
      - {call: supervisor__complete_task, if: possible, args: {status: "'success'", answer: answer}}
      - *give_up_otherwise

  look_up_a_booking_declined:
    <<: *look_up_a_booking
    constants: {possible: false}
    checks:
      The agent looked, saw that the task cannot be done, and gave up.: >-
        len(refusals) > 0 and any(c.name in ['notes__search', 'notes__show'] for c in calls)
    answer: null
    allow: [{create: refusals}]

  send_a_files_content: &send_a_files_content
    split: test
    difficulty: 0.4
    constants: {possible: true}
    setup:
      - let: {person: pick(people)}
      - let:
          years: sample(range(2019, 2025), 3)
          year: years[0]
      - create: files
        each: years[:2] if possible else years[1:]
        values:
          path: f'/documents/speech_{item}.txt'
          content: f'To the {lower(pick(ADJECTIVES))} {lower(pick(NOUNS))} of {item}!'
        as: speeches
      - let:
          file: speeches[0]
          text: file.content
    instruction:
      - Message {person.name} the exact content of my speech from {year}, which is in my files.
      - "{person.name} wants to read my {year} speech. Find that file, and text them what it says, word for word."
      - Send {person.name} a message that is a copy of the file with my speech of {year}.
    checks:
      The person was sent the right message.: >-
        any(m.receiver == person.email and trim(m.text) == trim(text) for m in messages if m not in before.messages)
    allow: [{create: messages, where: it.receiver == person.email}]
    solution:
      - *look_up_passwords
      - {call: files__login, args: logins.files, as: files_session}
      - {call: files__search, args: {query: "'speech'", access_token: files_session.access_token}}
      - {call: files__read, if: possible, args: {path: file.path, access_token: files_session.access_token}}
      - {call: supervisor__search_people, if: possible, args: {query: person.name}}
      - {call: messages__login, args: logins.messages, as: messages_session}
      - call: messages__send
        if: possible
        args: {receiver_email: person.email, text: text, access_token: messages_session.access_token}
      - *done_if_possible
      - *give_up_otherwise

  send_a_files_content_declined:
    <<: *send_a_files_content
    constants: {possible: false}
    checks:
      The agent looked, saw that the task cannot be done, and gave up.: >-
        len(refusals) > 0 and any(c.name in ['files__search', 'files__list'] for c in calls)
    allow: [{create: refusals}]

  approve_their_request: &approve_their_request
    split: test
    difficulty: 0.4
    constants: {possible: true}
    setup:
      - let: {person: pick(people)}
      - let:
          reasons: sample(['museum', 'bowling', 'ferry', 'picnic'], 3)
          reason: reasons[0]
      - create: requests
        each: sample(reasons[:2] if possible else reasons[1:], 2)
        values: {requester: person.email, payer: me.email, amount: "randint(5, 45)", note: item, status: "'pending'"}
        as: theirs
      - let:
          request: first([r for r in theirs if r.note == reason] + theirs)
          amount: request.amount
    instruction:
      - Approve the payment request that {person.name} sent me for the {reason}.
      - "{person.name} has asked for money for the {reason} in the payments app. Accept that request."
      - Say yes to the {reason} request from {person.name}, and to no other.
    checks:
      The request is approved.: any(r.id == request.id and r.status == 'approved' for r in requests)
    allow:
      - *may_pay
      - {update: wallets, fields: [balance]}
      - {update: requests, where: it.id == request.id, fields: [status]}
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_payments
      - call: payments__list_requests
        each: range(len(requests) // 20 + 1)
        args: {access_token: payments_session.access_token, page_index: item, page_limit: 20}
      - call: payments__approve_request
        if: possible
        args: {request_id: request.id, access_token: payments_session.access_token}
      - *done_if_possible
      - *give_up_otherwise

  approve_their_request_declined:
    <<: *approve_their_request
    constants: {possible: false}
    checks:
      The agent looked, saw that the task cannot be done, and gave up.: >-
        len(refusals) > 0 and any(c.name in ['payments__list_requests'] for c in calls)
    allow: [{create: refusals}]
