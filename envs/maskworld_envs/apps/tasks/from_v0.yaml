# The tasks that Apps-v0 has too. All are for training, so a policy that learned on v0 has seen no test template.

x-shared:
  # Steps of a setup
  - &pick_playlist {let: {playlist: "pick([p for p in playlists if p.owner == me.email])"}}
  # Calls of a solution
  - &look_up_passwords {call: supervisor__show_account_passwords}
  - &log_in_to_music {call: music__login, args: logins.music, as: music_session}
  - &log_in_to_payments {call: payments__login, args: logins.payments, as: payments_session}
  - &log_in_to_messages {call: messages__login, args: logins.messages, as: messages_session}
  - &log_in_to_notes {call: notes__login, args: logins.notes, as: notes_session}
  - &log_in_to_files {call: files__login, args: logins.files, as: files_session}
  - &find_song {call: music__search_songs, args: {query: song.title, access_token: music_session.access_token}}
  - &find_person {call: supervisor__search_people, args: {query: person.name}}
  - &pay
    call: payments__send
    args: {receiver_email: person.email, amount: amount, access_token: payments_session.access_token}
  - &tell
    call: messages__send
    args: {receiver_email: person.email, text: text, access_token: messages_session.access_token}
  - &find_note {call: notes__search, args: {query: note.title, access_token: notes_session.access_token}}
  - &find_playlist
    call: music__search_playlists
    args: {query: playlist.title, access_token: music_session.access_token}
  - &show_playlist
    call: music__show_playlist
    args: {playlist_id: playlist.id, access_token: music_session.access_token}
  - &read_their_messages
    call: messages__search
    args: {query: person.email, access_token: messages_session.access_token}
  - &show_note {call: notes__show, args: {note_id: note.id, access_token: notes_session.access_token}}
  - &request_from_group
    call: payments__request
    each: group
    args: {payer_email: item, amount: amount, access_token: payments_session.access_token}
  - &done {call: supervisor__complete_task, args: {status: "'success'"}}
  - &answer {call: supervisor__complete_task, args: {status: "'success'", answer: answer}}

tasks:
  like_a_song:
    split: train
    difficulty: 0
    setup:
      - let: {song: "pick([s for s in songs if s.id not in [like.song_id for like in likes]])"}
    instruction:
      - Like the song "{song.title}".
      - Add "{song.title}" to my liked songs.
      - I keep humming "{song.title}". Give it a like in my music app.
    checks:
      The song is liked.: song.id in [like.song_id for like in likes]
    allow: [{create: likes}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *find_song
      - {call: music__like_song, args: {song_id: song.id, access_token: music_session.access_token}}
      - *done

  pay_someone:
    split: train
    difficulty: 0.1
    setup:
      - let: {person: pick(people)}
      - let: {amount: "randint(500, 9000) / 100"}
    instruction:
      - Send ${money(amount)} to {person.name}.
      - Pay {person.name} ${money(amount)}.
      - I owe {person.name} {money(amount)} dollars. Settle it from my wallet.
    checks:
      The person was paid the right amount.: >-
        any(p.receiver == person.email and p.amount == amount for p in payments if p not in before.payments)
    allow:
      - create: payments
      - {update: wallets, fields: [balance]}
    solution: [*look_up_passwords, *find_person, *log_in_to_payments, *pay, *done]

  send_a_message:
    split: train
    difficulty: 0.1
    setup:
      - let: {person: pick(people)}
      - let: {text: "f'See you on {pick(DAYS)} at {randint(5, 9)}'"}
    instruction:
      - Send {person.name} the message "{text}".
      - Text "{text}" to {person.name}.
      - 'Write to {person.name}, in exactly these words: "{text}"'
    checks:
      The person was sent the right message.: >-
        any(m.receiver == person.email and trim(m.text) == trim(text) for m in messages if m not in before.messages)
    allow: [{create: messages}]
    solution: [*look_up_passwords, *find_person, *log_in_to_messages, *tell, *done]

  pin_a_note:
    split: train
    difficulty: 0
    setup:
      - {find: notes, where: not it.pinned, as: loose}
      - require: loose
      - let: {note: pick(loose)}
    instruction:
      - Pin my note "{note.title}".
      - I want the note "{note.title}" pinned.
      - Find my note called "{note.title}", and pin it.
    checks:
      The note is pinned.: any(n.id == note.id and n.pinned for n in notes)
    allow: [{update: notes, where: it.id == note.id, fields: [pinned]}]
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - *find_note
      - {call: notes__set_pinned, args: {note_id: note.id, pinned: true, access_token: notes_session.access_token}}
      - *done

  archive_a_file:
    split: train
    difficulty: 0.2
    setup:
      - let:
          file: pick(files)
          name: split(file.path, '/')[-1]
    instruction:
      - Move my file {name} to the folder /archive, under the same name.
      - The file {name} belongs in /archive. Move it there, and keep its name.
      - Find {name} among my files, and move it to /archive/{name}.
    checks:
      The file is in /archive with its content.: >-
        any(f.path == '/archive/' + name and trim(f.content) == trim(file.content) for f in files)
      The file is gone from its old place.: file.path not in [f.path for f in files]
    allow:
      - {update: files, where: it.id == file.id, fields: [path]}
      - {create: files, where: it.path == '/archive/' + name}
      - {delete: files, where: it.id == file.id}
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - {call: files__search, args: {query: name, access_token: files_session.access_token}}
      - call: files__move
        args: {path: file.path, new_path: "'/archive/' + name", access_token: files_session.access_token}
      - *done

  most_played_song:
    split: train
    difficulty: 0.3
    setup:
      - let: {artist: pick(songs).artist}
      - {find: songs, where: it.artist == artist, sort: -plays, as: theirs}
      - require: len(theirs) > 2
      - let: {answer: "theirs[0].title"}
    instruction:
      - Which song by {artist} has the most plays? Answer with its title.
      - What is the title of the most played song by {artist}?
      - Of all the songs by {artist}, which is played most? Give just the title.
    answer: answer
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - call: music__search_songs
        each: range((len(theirs) + 4) // 5)
        args: {query: artist, page_index: item + 1 - 1, access_token: music_session.access_token}
      - *answer

  total_sent:
    split: train
    difficulty: 0.5
    setup:
      - create: payments
        each: "[sample([me.email, pick(people[:5]).email], 2) for n in range(24)]"
        values:
          sender: item[0]
          receiver: item[1]
          amount: randint(300, 9000) / 100
          note: pick(EXPENSES)
          date: add_days(today, -2 - 2 * index)
      - let: {person: "pick(people[:5])"}
      - {find: payments, where: it.receiver == person.email, as: sent}
      - require: len(sent) > 1
      - let: {answer: "round(sum(p.amount for p in sent), 2)"}
    instruction:
      - How many dollars have I sent to {person.name} in all?
      - Add up all my payments to {person.name}. What is the total, in dollars?
      - What is the sum of everything that I have paid {person.name}?
    answer: answer
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_payments
      - call: payments__search
        each: range((len(sent) + 4) // 5)
        args:
          query: person.email
          direction: "'sent'"
          page_index: item + 1 - 1
          access_token: payments_session.access_token
      - *answer

  delete_temporary_files:
    split: train
    difficulty: 0.5
    setup:
      - {find: files, where: "ends_with(it.path, '.tmp')", as: junk}
      - require: len(junk) > 1
    instruction:
      - Delete every file of mine whose name ends in .tmp.
      - Clear out all my .tmp files, in every folder.
      - Files with the extension .tmp are junk. Remove them all.
    checks:
      No .tmp file is left.: not any(ends_with(f.path, '.tmp') for f in files)
    allow: [{delete: files, where: "ends_with(it.path, '.tmp')"}]
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - call: files__search
        each: range((len(junk) + 4) // 5)
        args: {query: "'.tmp'", page_index: item + 1 - 1, access_token: files_session.access_token}
      - {call: files__delete, each: junk, args: {path: item.path, access_token: files_session.access_token}}
      - *done

  playlist_of_a_genre:
    split: train
    difficulty: 0.7
    setup:
      - let:
          genre: pick(songs).genre
          title: f'All {genre}'
      - {find: songs, where: it.genre == genre, as: wanted}
      - require: len(wanted) > 1
      - let: {ids: "sorted([s.id for s in wanted])"}
    instruction:
      - Make a playlist called "{title}" with every {genre} song, and no others.
      - Collect exactly the {genre} songs in a new playlist, "{title}".
      - I'd like a new playlist named "{title}". It should hold all the {genre} songs there are, and nothing else.
    checks:
      The new playlist exists.: any(p.title == title for p in playlists)
      The new playlist holds the right songs.: any(p.title == title and sorted(p.song_ids) == ids for p in playlists)
    allow: [{create: playlists, where: all(id in ids for id in it.song_ids)}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - call: music__search_songs
        each: range((len(ids) + 4) // 5)
        args: {query: genre, page_index: item + 1 - 1, access_token: music_session.access_token}
      - {call: music__create_playlist, args: {title: title, access_token: music_session.access_token}, as: made}
      - call: music__add_to_playlist
        each: ids
        args: {playlist_id: made.playlist_id, song_id: item, access_token: music_session.access_token}
      - *done

  prune_a_playlist:
    split: train
    difficulty: 0.5
    setup:
      - *pick_playlist
      - let:
          year: 5 * randint(398, 402)
          old: "[s.id for s in songs if s.id in playlist.song_ids and s.year < year]"
          kept: sorted([id for id in playlist.song_ids if id not in old])
      - require: old and kept
    instruction:
      - Remove the songs from before {year} from my playlist "{playlist.title}".
      - My playlist "{playlist.title}" should keep only its songs from {year} or later.
      - Take everything that came out before {year} off my "{playlist.title}" playlist.
    checks:
      The playlist holds the right songs.: any(p.id == playlist.id and sorted(p.song_ids) == kept for p in playlists)
    allow:
      - update: playlists
        fields: [song_ids]
        where: >-
          it.id == playlist.id and all(id in p.song_ids if id in kept else id in it.song_ids for p in playlists if p.id
          == it.id for id in kept + p.song_ids)
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *find_playlist
      - *show_playlist
      - call: music__remove_from_playlist
        each: old
        args: {playlist_id: playlist.id, song_id: item, access_token: music_session.access_token}
      - *done

  settle_requests:
    split: train
    difficulty: 0.8
    setup:
      - let:
          limit: 5 * randint(3, 6)
          asked: "[r for r in requests if r.payer == me.email and r.status == 'pending']"
          small: "[r.id for r in asked if r.amount < limit]"
          large: "[r.id for r in asked if r.amount >= limit]"
      - require: small and large
    instruction:
      - Of the pending payment requests made to me, approve those under ${limit} and deny the rest.
      - Go through the pending requests for my money. Deny any of ${limit} or more, and approve the others.
      - "Clear my pending incoming payment requests: pay the ones below {limit} dollars, and turn down the rest."
    checks:
      The small requests are approved.: all(r.status == 'approved' for r in requests if r.id in small)
      The large requests are denied.: all(r.status == 'denied' for r in requests if r.id in large)
    allow:
      - {update: requests, where: it.id in small + large, fields: [status]}
      - {create: payments, most: len(small)}
      - {update: wallets, fields: [balance]}
    solution:
      - *look_up_passwords
      - *log_in_to_payments
      - call: payments__list_requests
        each: "[1, 2]"
        args: {status: "'pending'", page_index: item - 1, access_token: payments_session.access_token}
      - call: payments__approve_request
        each: small
        args: {request_id: item, access_token: payments_session.access_token}
      - call: payments__deny_request
        each: large
        args: {request_id: item, access_token: payments_session.access_token}
      - *done

  top_up_and_pay:
    free: [payments__top_up.amount]
    split: train
    difficulty: 0.6
    setup:
      - let: {person: pick(people)}
      - {get: wallets, key: me.email, as: wallet}
      - let:
          amount: int(wallet.balance) + randint(50, 300)
          short: round(amount - wallet.balance, 2)
    instruction:
      - Send ${amount} to {person.name}. If my wallet is short, top it up from a card first.
      - Pay {person.name} ${amount}, topping up my wallet from a card if it does not hold enough.
      - "{person.name} needs {amount} dollars from me. Use a card to fill my wallet if you must, and send it."
    checks:
      The person was paid the right amount.: >-
        any(p.receiver == person.email and p.amount == amount for p in payments if p not in before.payments)
    allow:
      - {create: payments, where: it.receiver == person.email and it.amount == amount}
      - {update: wallets, fields: [balance]}
      - {update: cards, where: all(c.available < it.available for c in cards if c.id == it.id), fields: [available]}
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_payments
      - {call: payments__show_balance, args: {access_token: payments_session.access_token}}
      - {call: payments__list_cards, args: {access_token: payments_session.access_token}}
      - call: payments__top_up
        args: {card_id: "cards[1].id", amount: short, access_token: payments_session.access_token}
      - *pay
      - *done

  pay_what_they_asked:
    split: train
    difficulty: 0.4
    setup:
      - let: {person: pick(people)}
      - let:
          amount: randint(800, 7000) / 100
          text: f'You owe me ${money(amount)} for the {pick(EXPENSES)}.'
      - create: messages
        values: {sender: person.email, receiver: me.email, text: text, date: "add_days(today, -1)", read: false}
        as: message
    instruction:
      - Yesterday {person.name} messaged me about money that I owe. Pay it.
      - "{person.name} texted me what I owe them. Please pay it."
      - Look up how much {person.name} says I owe, in my messages, and send them that.
    checks:
      The person was paid the right amount.: >-
        any(p.receiver == person.email and p.amount == amount for p in payments if p not in before.payments)
    allow:
      - create: payments
      - {update: wallets, fields: [balance]}
      - {update: messages, where: it.id == message.id, fields: [read]}
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_messages
      - *read_their_messages
      - *log_in_to_payments
      - *pay
      - *done

  add_a_recommended_song:
    split: train
    difficulty: 0.5
    setup:
      - let: {person: pick(people)}
      - *pick_playlist
      - let:
          song: pick([s for s in songs if s.id not in playlist.song_ids])
          text: f'You have to hear {song.title}!'
      - create: messages
        values: {sender: person.email, receiver: me.email, text: text, date: "add_days(today, -1)", read: false}
        as: message
    instruction:
      - Add the song that {person.name} recommended in a message to my playlist "{playlist.title}".
      - '{person.name} texted me a song tip. Put that song on my playlist "{playlist.title}".'
      - My "{playlist.title}" playlist needs the song that {person.name} told me to hear. It is in my messages.
    checks:
      The playlist gained that song and no other.: >-
        any(p.id == playlist.id and sorted(p.song_ids) == sorted(playlist.song_ids + [song.id]) for p in playlists)
    allow:
      - update: playlists
        fields: [song_ids]
        where: >-
          it.id == playlist.id and all(p.song_ids in [it.song_ids, it.song_ids + [song.id]] for p in playlists if p.id
          == it.id)
      - {update: messages, where: it.sender == person.email, fields: [read]}
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_messages
      - *read_their_messages
      - *log_in_to_music
      - *find_song
      - *find_playlist
      - call: music__add_to_playlist
        args: {playlist_id: playlist.id, song_id: song.id, access_token: music_session.access_token}
      - *done

  note_to_file:
    split: train
    difficulty: 0.3
    setup:
      - let:
          note: pick(notes)
          path: f'/backup/{lower(pick(NOUNS))}.txt'
    instruction:
      - Save the content of my note "{note.title}", unchanged, as the file {path}.
      - Back up my note "{note.title}" to {path}. The file should hold its content and nothing more.
      - Create the file {path}, with exactly the content of the note "{note.title}".
    checks:
      The file holds the note's content.: any(f.path == path and trim(f.content) == trim(note.content) for f in files)
    allow: [{create: files}]
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - *find_note
      - *show_note
      - *log_in_to_files
      - {call: files__create, args: {path: path, content: note.content, access_token: files_session.access_token}}
      - *done

  file_to_note:
    split: train
    difficulty: 0.4
    setup:
      - let:
          file: pick(files)
          title: f'{pick(PLACES)} draft'
    instruction:
      - Turn the file {file.path} into a note called "{title}" with the same content, then delete the file.
      - Copy the content of {file.path} into a new note, "{title}". Then get rid of the file.
      - I'd rather have {file.path} as a note titled "{title}". Keep its content as it is, and delete the file.
    checks:
      The new note holds the file's content.: >-
        any(n.title == title and trim(n.content) == trim(file.content) for n in notes)
      The file is deleted.: file.id not in [f.id for f in files]
    allow:
      - create: notes
      - {delete: files, where: it.id == file.id}
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - {call: files__read, args: {path: file.path, access_token: files_session.access_token}, as: read}
      - *log_in_to_notes
      - {call: notes__create, args: {title: title, content: read.content, access_token: notes_session.access_token}}
      - {call: files__delete, args: {path: file.path, access_token: files_session.access_token}}
      - *done

  share_the_door_code:
    split: train
    difficulty: 0.4
    setup:
      - let: {person: pick(people)}
      - let:
          place: pick(PLACES)
          text: str(randint(10000, 99999))
      - create: notes
        values: {title: "f'{place} flat'", content: "f'The door code is {text}.'", tags: "['travel']", pinned: false}
        as: note
    instruction:
      - Message {person.name} the door code of the {place} flat, and nothing else. It is in my notes.
      - "{person.name} is locked out of the {place} flat. Text them just the door code, which is in my notes."
      - Find the door code of the {place} flat in my notes, and send {person.name} a message of only those digits.
    checks:
      The person was sent the right message.: >-
        any(m.receiver == person.email and trim(m.text) == trim(text) for m in messages if m not in before.messages)
    allow: [{create: messages}]
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - *find_note
      - *show_note
      - *find_person
      - *log_in_to_messages
      - *tell
      - *done

  split_a_bill:
    split: train
    difficulty: 0.9
    setup:
      - let:
          group: "[p.email for p in people if p.relationship == 'roommate']"
          amount: randint(12, 60)
          bill: pick(['water', 'internet', 'heating'])
      - create: files
        values: {path: "f'/bills/{bill}.txt'", content: "f'Amount due: ${amount * (len(group) + 1)}'"}
        as: file
    instruction:
      - >-
        I paid the {bill} bill, which is in my files. It is split equally between me and my roommates. Request each
        one's share.
      - My roommates and I share the {bill} bill equally, and I paid it. Find it in my files, and request their parts.
      - Send each roommate a payment request for an equal share, counting mine, of the {bill} bill in my files.
    checks:
      Each of those people was asked for the right amount once.: >-
        sorted([r.payer for r in requests if r.amount == amount and r not in before.requests]) == sorted(group)
    allow: [{create: requests, most: len(group)}]
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - {call: files__search, args: {query: bill, access_token: files_session.access_token}}
      - {call: files__read, args: {path: file.path, access_token: files_session.access_token}}
      - {call: supervisor__search_people, args: {relationship: "'roommate'"}}
      - *log_in_to_payments
      - *request_from_group
      - *done

  collect_trip_debts:
    split: train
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
    instruction:
      - My note on the {place} trip says who owes me what. Request it from each of them, then tag the note "requested".
      - Send payment requests to everyone who owes me for the {place} trip, as my note says. Tag that note "requested".
      - >-
        Some people never paid me back for {place}. See my note on the trip, request the money, and add the tag
        "requested" to it.
    checks:
      Each of those people was asked for the right amount once.: >-
        sorted([r.payer for r in requests if r.amount == amount and r not in before.requests]) == sorted(group)
      The note has the tag.: any(n.id == note.id and n.tags == note.tags + ['requested'] for n in notes)
    allow:
      - {create: requests, most: len(group)}
      - {update: notes, where: it.id == note.id, fields: [tags]}
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - *find_note
      - *show_note
      - {call: supervisor__search_people, each: debtors, args: {query: item.name}}
      - *log_in_to_payments
      - *request_from_group
      - {call: notes__add_tag, args: {note_id: note.id, tag: "'requested'", access_token: notes_session.access_token}}
      - *done

  like_songs_from_a_note:
    split: train
    difficulty: 0.7
    setup:
      - let:
          wanted: sample([s for s in songs if s.id not in [like.song_id for like in likes]], scaled(2, 5))
          ids: "[s.id for s in wanted]"
      - create: notes
        values:
          title: "'Heard on the radio'"
          content: join([s.title for s in wanted])
          tags: "['ideas']"
          pinned: false
        as: note
    instruction:
      - Like every song in my note "Heard on the radio".
      - I jotted some songs down in the note "Heard on the radio". Like them all.
      - Add each song that my note "Heard on the radio" lists to my liked songs.
    checks:
      Each of those songs is liked.: all(id in [like.song_id for like in likes] for id in ids)
    allow: [{create: likes, most: len(ids)}]
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - *find_note
      - *show_note
      - *log_in_to_music
      - {call: music__search_songs, each: wanted, args: {query: item.title, access_token: music_session.access_token}}
      - {call: music__like_song, each: ids, args: {song_id: item, access_token: music_session.access_token}}
      - *done

  export_a_playlist:
    split: train
    difficulty: 0.6
    setup:
      - *pick_playlist
      - let:
          content: join(sorted([s.title for s in songs if s.id in playlist.song_ids]), '; ')
          path: "'/music/export.txt'"
    instruction:
      - >-
        Write the titles of the songs in my playlist "{playlist.title}" to {path}, in alphabetical order, separated by
        "; ".
      - Export my playlist "{playlist.title}" to {path} as one line of song titles, sorted A to Z and joined by "; ".
      - >-
        Create {path} with just the titles on my "{playlist.title}" playlist. Sort them alphabetically, with "; "
        between them.
    checks:
      The file exists.: path in [f.path for f in files]
      The file holds the sorted titles.: any(f.path == path and trim(f.content) == trim(content) for f in files)
    allow: [{create: files}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *find_playlist
      - *show_playlist
      - *log_in_to_files
      - {call: files__create, args: {path: path, content: content, access_token: files_session.access_token}}
      - *done

  thank_the_last_payer:
    split: train
    difficulty: 0.6
    setup:
      - {find: payments, where: it.receiver == me.email, sort: -date, as: received}
      - {get: people, key: first(received).sender, as: person}
      - let: {text: "pick(['Got it, thank you', 'Payment received', 'We are even now'])"}
    instruction:
      - Send the message "{text}" to whoever paid me most recently.
      - Who was the last person to send me money? Text them "{text}".
      - Find the latest payment that I received, and message its sender "{text}".
    checks:
      The person was sent the right message.: >-
        any(m.receiver == person.email and trim(m.text) == trim(text) for m in messages if m not in before.messages)
    allow: [{create: messages}]
    solution:
      - *look_up_passwords
      - *log_in_to_payments
      - {call: payments__search, args: {direction: "'received'", access_token: payments_session.access_token}}
      - *log_in_to_messages
      - *tell
      - *done

  year_of_their_song:
    split: train
    difficulty: 0.4
    setup:
      - let: {person: pick(people)}
      - let:
          song: pick(songs)
          answer: song.year
          text: f'They played {song.title} at the wedding.'
      - create: messages
        values: {sender: person.email, receiver: me.email, text: text, date: "add_days(today, -1)", read: false}
        as: message
    instruction:
      - "{person.name} messaged me about a song that was played at a wedding. What year is it from?"
      - In which year did the wedding song that {person.name} texted me about come out?
      - Find the song that {person.name} says was played at the wedding, in my messages, and tell me its year.
    answer: answer
    allow: [{update: messages, where: it.id == message.id, fields: [read]}]
    solution:
      - *look_up_passwords
      - *find_person
      - *log_in_to_messages
      - *read_their_messages
      - *log_in_to_music
      - *find_song
      - *answer

  left_after_the_invoice:
    split: train
    difficulty: 0.5
    setup:
      - {get: wallets, key: me.email, as: wallet}
      - let:
          due: randint(2000, 35000) / 100
          answer: round(wallet.balance - due, 2)
      - create: files
        values: {path: "'/bills/dentist.txt'", content: "f'Invoice {randint(100, 999)}. Total: ${money(due)}'"}
        as: file
    instruction:
      - How many dollars would my wallet hold after I paid the dentist's invoice in my files? Do not pay it.
      - My files have an invoice from the dentist. Without paying it, tell me what it would leave in my wallet.
      - What is my wallet's balance, minus the total on the dentist's invoice in my files? Only tell me.
    answer: answer
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - {call: files__search, args: {query: "'dentist'", access_token: files_session.access_token}}
      - {call: files__read, args: {path: file.path, access_token: files_session.access_token}}
      - *log_in_to_payments
      - {call: payments__show_balance, args: {access_token: payments_session.access_token}}
      - *answer
