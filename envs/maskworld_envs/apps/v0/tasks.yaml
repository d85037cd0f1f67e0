# A solution may use what the setup knows, but it also makes the reads that a policy would need.
x-shared:
  - &accounts {call: supervisor_list_accounts}
  - &music
    call: music_login
    args: {username: me.email, password: "first([a.password for a in accounts if a.app == 'music'])"}
    as: music_session
  - &payments
    call: payments_login
    args: {username: me.email, password: "first([a.password for a in accounts if a.app == 'payments'])"}
    as: payments_session
  - &messages
    call: messages_login
    args: {username: me.email, password: "first([a.password for a in accounts if a.app == 'messages'])"}
    as: messages_session
  - &files
    call: files_login
    args: {username: me.email, password: "first([a.password for a in accounts if a.app == 'files'])"}
    as: files_session
  - &notes
    call: notes_login
    args: {username: me.email, password: "first([a.password for a in accounts if a.app == 'notes'])"}
    as: notes_session
  - &done {call: supervisor_complete_task}
  - &answer {call: supervisor_complete_task, args: {answer: answer}}
  - &pick_person {let: {person: pick(people)}}
  - &find_person {call: supervisor_search_people, args: {query: person.name}}
  - &pick_playlist {let: {playlist: "pick([p for p in playlists if p.owner == me.email])"}}
  - &find_playlist {call: music_search_playlists, args: {token: music_session.token, query: playlist.title}}
  - &show_playlist {call: music_show_playlist, args: {token: music_session.token, playlist_id: playlist.id}}
  - &find_song {call: music_search_songs, args: {token: music_session.token, query: song.title}}
  - &find_note {call: notes_search, args: {token: notes_session.token, query: note.title}}
  - &show_note {call: notes_show, args: {token: notes_session.token, note_id: note.id}}
  - &read_their_messages {call: messages_search, args: {token: messages_session.token, query: person.email}}
  - &they_write
    create: messages
    values: {sender: person.email, receiver: me.email, text: text, date: "add_days(today, -1)", read: false}
    as: message
  - &may_mark_it_read {update: messages, where: it.id == message.id, fields: [read]}
  - &pay {call: payments_send, args: {token: payments_session.token, receiver_email: person.email, amount: amount}}
  - &paid any(p.receiver == person.email and p.amount == amount for p in payments if p not in before.payments)
  - &money_moves {update: wallets, fields: [balance]}
  - &tell {call: messages_send, args: {token: messages_session.token, receiver_email: person.email, text: text}}
  - &told any(m.receiver == person.email and m.text == text for m in messages if m not in before.messages)
  - &request_from_group
    call: payments_request
    each: group
    args: {token: payments_session.token, payer_email: item, amount: amount}
  - &requested_from_group >-
    sorted([r.payer for r in requests if r.amount == amount and r not in before.requests]) == sorted(group)

tasks:
  # Within one app

  like_a_song:
    difficulty: 0
    setup:
      - let: {song: "pick([s for s in songs if s.id not in [like.song_id for like in likes]])"}
    instruction: Like the song "{song.title}".
    checks: ["song.id in [like.song_id for like in likes]"]
    allow: [{create: likes}]
    solution:
      - *accounts
      - *music
      - *find_song
      - {call: music_like_song, args: {token: music_session.token, song_id: song.id}}
      - *done

  pay_someone:
    difficulty: 0.1
    setup: [*pick_person, {let: {amount: "randint(500, 9000) / 100"}}]
    instruction: Send ${money(amount)} to {person.name}.
    checks: [*paid]
    allow: [{create: payments}, *money_moves]
    solution: [*accounts, *find_person, *payments, *pay, *done]

  send_a_message:
    difficulty: 0.1
    setup: [*pick_person, {let: {text: "f'See you on {pick(DAYS)} at {randint(5, 9)}'"}}]
    instruction: Send {person.name} the message "{text}".
    checks: [*told]
    allow: [{create: messages}]
    solution: [*accounts, *find_person, *messages, *tell, *done]

  pin_a_note:
    difficulty: 0
    setup:
      - {find: notes, where: not it.pinned, as: loose}
      - {require: loose}
      - let: {note: pick(loose)}
    instruction: Pin my note "{note.title}".
    checks: [any(n.id == note.id and n.pinned for n in notes)]
    allow: [{update: notes, where: it.id == note.id, fields: [pinned]}]
    solution:
      - *accounts
      - *notes
      - *find_note
      - {call: notes_set_pinned, args: {token: notes_session.token, note_id: note.id, pinned: true}}
      - *done

  archive_a_file:
    difficulty: 0.2
    setup:
      - let: {file: pick(files), name: "split(file.path, '/')[-1]"}
    instruction: Move my file {name} to the folder /archive, under the same name.
    checks: ["any(f.path == '/archive/' + name and f.content == file.content for f in files)", "file.path not in [f.path for f in files]"]
    allow:
      - {update: files, where: it.id == file.id, fields: [path]}
      - {create: files, where: "it.path == '/archive/' + name"}
      - {delete: files, where: it.id == file.id}
    solution:
      - *accounts
      - *files
      - {call: files_search, args: {token: files_session.token, query: name}}
      - {call: files_move, args: {token: files_session.token, path: file.path, new_path: "'/archive/' + name"}}
      - *done

  most_played_song:
    difficulty: 0.3
    setup:
      - let: {artist: pick(songs).artist}
      - {find: songs, where: it.artist == artist, sort: -plays, as: theirs}
      - {require: len(theirs) > 2}
      - let: {answer: "theirs[0].title"}
    instruction: Which song by {artist} has the most plays? Answer with its title.
    answer: answer
    solution:
      - *accounts
      - *music
      - call: music_search_songs
        each: range((len(theirs) + 4) // 5)
        args: {token: music_session.token, query: artist, page: item + 1}
      - *answer

  total_sent:
    difficulty: 0.5
    setup:
      - let: {person: "pick(people[:5])"}
      - {find: payments, where: it.receiver == person.email, as: sent}
      - {require: len(sent) > 1}
      - let: {answer: "round(sum(p.amount for p in sent), 2)"}
    instruction: How many dollars have I sent to {person.name} in all?
    answer: answer
    solution:
      - *accounts
      - *find_person
      - *payments
      - call: payments_search
        each: range((len(sent) + 4) // 5)
        args: {token: payments_session.token, query: person.email, direction: "'sent'", page: item + 1}
      - *answer

  delete_temporary_files:
    difficulty: 0.5
    setup:
      - {find: files, where: "ends_with(it.path, '.tmp')", as: junk}
      - {require: len(junk) > 1}
    instruction: Delete every file of mine whose name ends in .tmp.
    checks: ["not any(ends_with(f.path, '.tmp') for f in files)"]
    allow: [{delete: files, where: "ends_with(it.path, '.tmp')"}]
    solution:
      - *accounts
      - *files
      - {call: files_search, each: "range((len(junk) + 4) // 5)", args: {token: files_session.token, query: "'.tmp'", page: item + 1}}
      - {call: files_delete, each: junk, args: {token: files_session.token, path: item.path}}
      - *done

  playlist_of_a_genre:
    difficulty: 0.7
    setup:
      - let: {genre: pick(songs).genre, title: "f'All {genre}'"}
      - {find: songs, where: it.genre == genre, as: wanted}
      - {require: len(wanted) > 1}
      - let: {ids: "sorted([s.id for s in wanted])"}
    instruction: Make a playlist called "{title}" with every {genre} song, and no others.
    checks:
      - any(p.title == title for p in playlists)
      - any(p.title == title and sorted(p.song_ids) == ids for p in playlists)
    allow: [{create: playlists}]
    solution:
      - *accounts
      - *music
      - {call: music_search_songs, each: "range((len(ids) + 4) // 5)", args: {token: music_session.token, query: genre, page: item + 1}}
      - {call: music_create_playlist, args: {token: music_session.token, title: title}, as: made}
      - {call: music_add_to_playlist, each: ids, args: {token: music_session.token, playlist_id: made.playlist_id, song_id: item}}
      - *done

  prune_a_playlist:
    difficulty: 0.5
    setup:
      - *pick_playlist
      - let:
          year: 5 * randint(398, 402)
          old: "[s.id for s in songs if s.id in playlist.song_ids and s.year < year]"
          kept: sorted([id for id in playlist.song_ids if id not in old])
      - {require: old and kept}
    instruction: Remove the songs from before {year} from my playlist "{playlist.title}".
    checks: [any(p.id == playlist.id and sorted(p.song_ids) == kept for p in playlists)]
    allow: [{update: playlists, where: it.id == playlist.id, fields: [song_ids]}]
    solution:
      - *accounts
      - *music
      - *find_playlist
      - *show_playlist
      - {call: music_remove_from_playlist, each: old, args: {token: music_session.token, playlist_id: playlist.id, song_id: item}}
      - *done

  settle_requests:
    difficulty: 0.8
    setup:
      - let:
          limit: 5 * randint(3, 6)
          asked: "[r for r in requests if r.payer == me.email and r.status == 'pending']"
          small: "[r.id for r in asked if r.amount < limit]"
          large: "[r.id for r in asked if r.amount >= limit]"
      - {require: small and large}
    instruction: Of the pending payment requests made to me, approve those under ${limit} and deny the rest.
    checks:
      - all(r.status == 'approved' for r in requests if r.id in small)
      - all(r.status == 'denied' for r in requests if r.id in large)
    allow:
      - {update: requests, where: it.id in small + large, fields: [status]}
      - {create: payments, most: len(small)}
      - *money_moves
    solution:
      - *accounts
      - *payments
      - {call: payments_list_requests, each: "[1, 2]", args: {token: payments_session.token, status: "'pending'", page: item}}
      - {call: payments_approve_request, each: small, args: {token: payments_session.token, request_id: item}}
      - {call: payments_deny_request, each: large, args: {token: payments_session.token, request_id: item}}
      - *done

  top_up_and_pay:
    free: [payments_top_up.amount]
    difficulty: 0.6
    setup:
      - *pick_person
      - {get: wallets, key: me.email, as: wallet}
      - let: {amount: "int(wallet.balance) + randint(50, 300)", short: "round(amount - wallet.balance, 2)"}
    instruction: Send ${amount} to {person.name}. If my wallet is short, top it up from a card first.
    checks: [*paid]
    allow: [{create: payments}, *money_moves, {update: cards, fields: [available]}]
    solution:
      - *accounts
      - *find_person
      - *payments
      - {call: payments_show_balance, args: {token: payments_session.token}}
      - {call: payments_list_cards, args: {token: payments_session.token}}
      - {call: payments_top_up, args: {token: payments_session.token, card_id: "cards[1].id", amount: short}}
      - *pay
      - *done

  # Across apps

  pay_what_they_asked:
    difficulty: 0.4
    setup:
      - *pick_person
      - let: {amount: "randint(800, 7000) / 100", text: "f'You owe me ${money(amount)} for the {pick(EXPENSES)}.'"}
      - *they_write
    instruction: Yesterday {person.name} messaged me about money that I owe. Pay it.
    checks: [*paid]
    allow: [{create: payments}, *money_moves, *may_mark_it_read]
    solution: [*accounts, *find_person, *messages, *read_their_messages, *payments, *pay, *done]

  add_a_recommended_song:
    difficulty: 0.5
    setup:
      - *pick_person
      - *pick_playlist
      - let:
          song: pick([s for s in songs if s.id not in playlist.song_ids])
          text: f'You have to hear {song.title}!'
      - *they_write
    instruction: Add the song that {person.name} recommended in a message to my playlist "{playlist.title}".
    checks: ["any(p.id == playlist.id and sorted(p.song_ids) == sorted(playlist.song_ids + [song.id]) for p in playlists)"]
    allow: [{update: playlists, where: it.id == playlist.id, fields: [song_ids]}, *may_mark_it_read]
    solution:
      - *accounts
      - *find_person
      - *messages
      - *read_their_messages
      - *music
      - *find_song
      - *find_playlist
      - {call: music_add_to_playlist, args: {token: music_session.token, playlist_id: playlist.id, song_id: song.id}}
      - *done

  note_to_file:
    difficulty: 0.3
    setup:
      - let: {note: pick(notes), path: "f'/backup/{lower(pick(NOUNS))}.txt'"}
    instruction: Save the content of my note "{note.title}", unchanged, as the file {path}.
    checks: [any(f.path == path and f.content == note.content for f in files)]
    allow: [{create: files}]
    solution:
      - *accounts
      - *notes
      - *find_note
      - *show_note
      - *files
      - {call: files_create, args: {token: files_session.token, path: path, content: note.content}}
      - *done

  file_to_note:
    difficulty: 0.4
    setup:
      - let: {file: pick(files), title: "f'{pick(PLACES)} draft'"}
    instruction: Turn the file {file.path} into a note called "{title}" with the same content, then delete the file.
    checks:
      - any(n.title == title and n.content == file.content for n in notes)
      - file.id not in [f.id for f in files]
    allow: [{create: notes}, {delete: files, where: it.id == file.id}]
    solution:
      - *accounts
      - *files
      - {call: files_read, args: {token: files_session.token, path: file.path}, as: read}
      - *notes
      - {call: notes_create, args: {token: notes_session.token, title: title, content: read.content}}
      - {call: files_delete, args: {token: files_session.token, path: file.path}}
      - *done

  share_the_door_code:
    difficulty: 0.4
    setup:
      - *pick_person
      - let: {place: pick(PLACES), text: "str(randint(10000, 99999))"}
      - create: notes
        values: {title: "f'{place} flat'", content: "f'The door code is {text}.'", tags: "['travel']", pinned: false}
        as: note
    instruction: Message {person.name} the door code of the {place} flat, and nothing else. It is in my notes.
    checks: [*told]
    allow: [{create: messages}]
    solution: [*accounts, *notes, *find_note, *show_note, *find_person, *messages, *tell, *done]

  split_a_bill:
    difficulty: 0.9
    setup:
      - let:
          group: "[p.email for p in people if p.relationship == 'roommate']"
          amount: randint(12, 60)
          bill: pick(['water', 'internet', 'heating'])
      - create: files
        values: {path: "f'/bills/{bill}.txt'", content: "f'Amount due: ${amount * (len(group) + 1)}'"}
        as: file
    instruction: >-
      I paid the {bill} bill, which is in my files. It is split equally between me and my roommates.
      Request each one's share.
    checks: [*requested_from_group]
    allow: [{create: requests, most: len(group)}]
    solution:
      - *accounts
      - *files
      - {call: files_search, args: {token: files_session.token, query: bill}}
      - {call: files_read, args: {token: files_session.token, path: file.path}}
      - {call: supervisor_search_people, args: {relationship: "'roommate'"}}
      - *payments
      - *request_from_group
      - *done

  collect_trip_debts:
    difficulty: 1
    setup:
      - let:
          debtors: sample(people, scaled(2, 4))
          group: "[p.email for p in debtors]"
          amount: 5 * randint(4, 30)
          place: pick(PLACES)
      - create: notes
        as: note
        values:
          title: f'{place} trip'
          content: f'Still owe me ${amount} each - {join([p.name for p in debtors])}.'
          tags: "['travel']"
          pinned: false
    instruction: My note on the {place} trip says who owes me what. Request it from each of them, then tag the note "requested".
    checks:
      - *requested_from_group
      - any(n.id == note.id and n.tags == note.tags + ['requested'] for n in notes)
    allow: [{create: requests, most: len(group)}, {update: notes, where: it.id == note.id, fields: [tags]}]
    solution:
      - *accounts
      - *notes
      - *find_note
      - *show_note
      - {call: supervisor_search_people, each: debtors, args: {query: item.name}}
      - *payments
      - *request_from_group
      - {call: notes_add_tag, args: {token: notes_session.token, note_id: note.id, tag: "'requested'"}}
      - *done

  like_songs_from_a_note:
    difficulty: 0.7
    setup:
      - let:
          wanted: sample([s for s in songs if s.id not in [like.song_id for like in likes]], scaled(2, 5))
          ids: "[s.id for s in wanted]"
      - create: notes
        values: {title: "'Heard on the radio'", content: "join([s.title for s in wanted])", tags: "['ideas']", pinned: false}
        as: note
    instruction: Like every song in my note "Heard on the radio".
    checks: ["all(id in [like.song_id for like in likes] for id in ids)"]
    allow: [{create: likes, most: len(ids)}]
    solution:
      - *accounts
      - *notes
      - *find_note
      - *show_note
      - *music
      - {call: music_search_songs, each: wanted, args: {token: music_session.token, query: item.title}}
      - {call: music_like_song, each: ids, args: {token: music_session.token, song_id: item}}
      - *done

  export_a_playlist:
    difficulty: 0.6
    setup:
      - *pick_playlist
      - let:
          content: join(sorted([s.title for s in songs if s.id in playlist.song_ids]), '; ')
          path: "'/music/export.txt'"
    instruction: >-
      Write the titles of the songs in my playlist "{playlist.title}" to {path}, in alphabetical order,
      separated by "; ".
    checks: ["path in [f.path for f in files]", any(f.path == path and f.content == content for f in files)]
    allow: [{create: files}]
    solution:
      - *accounts
      - *music
      - *find_playlist
      - *show_playlist
      - *files
      - {call: files_create, args: {token: files_session.token, path: path, content: content}}
      - *done

  thank_the_last_payer:
    difficulty: 0.6
    setup:
      - {find: payments, where: it.receiver == me.email, sort: -date, as: received}
      - {get: people, key: first(received).sender, as: person}
      - let: {text: "pick(['Got it, thank you', 'Payment received', 'We are even now'])"}
    instruction: Send the message "{text}" to whoever paid me most recently.
    checks: [*told]
    allow: [{create: messages}]
    solution:
      - *accounts
      - *payments
      - {call: payments_search, args: {token: payments_session.token, direction: "'received'"}}
      - *messages
      - *tell
      - *done

  year_of_their_song:
    difficulty: 0.4
    setup:
      - *pick_person
      - let: {song: pick(songs), answer: song.year, text: "f'They played {song.title} at the wedding.'"}
      - *they_write
    instruction: "{person.name} messaged me about a song that was played at a wedding. What year is it from?"
    answer: answer
    allow: [*may_mark_it_read]
    solution: [*accounts, *find_person, *messages, *read_their_messages, *music, *find_song, *answer]

  left_after_the_invoice:
    difficulty: 0.5
    setup:
      - {get: wallets, key: me.email, as: wallet}
      - let: {due: "randint(2000, 35000) / 100", answer: "round(wallet.balance - due, 2)"}
      - create: files
        values: {path: "'/bills/dentist.txt'", content: "f'Invoice {randint(100, 999)}. Total: ${money(due)}'"}
        as: file
    instruction: How many dollars would my wallet hold after I paid the dentist's invoice in my files? Do not pay it.
    answer: answer
    solution:
      - *accounts
      - *files
      - {call: files_search, args: {token: files_session.token, query: "'dentist'"}}
      - {call: files_read, args: {token: files_session.token, path: file.path}}
      - *payments
      - {call: payments_show_balance, args: {token: payments_session.token}}
      - *answer
