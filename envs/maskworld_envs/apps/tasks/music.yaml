# Tasks in the music app.

x-shared:
  # Steps of a setup
  - &name_liked_ids {let: {liked_ids: "[like.song_id for like in likes]"}}
  - &pick_playlist {let: {playlist: "pick([p for p in playlists if p.owner == me.email])"}}
  - &name_unused_titles
    let:
      titles: "[f'{a} {n}' for a in ADJECTIVES for n in sample(NOUNS, 3) if f'{a} {n}' not in [s.title for s in songs]]"
  - &add_many_songs
    create: songs
    each: sample(titles, 24)
    values:
      title: item
      artist: pick(artists)
      genre: pick(GENRES)
      year: randint(1975, 2024)
      plays: 50 * randint(2, 400)
  # Allowed changes
  - &may_edit_playlist
    update: playlists
    fields: [song_ids]
    where: >-
      it.id == playlist.id and all((s.id in p.song_ids) in [s.id in it.song_ids, s.id in wanted] for p in playlists if
      p.id == it.id for s in songs)
  # Calls of a solution
  - &look_up_passwords {call: supervisor__show_account_passwords}
  - &log_in_to_music {call: music__login, args: logins.music, as: music_session}
  - &list_liked_songs
    call: music__list_liked_songs
    each: range(len(likes) // 20 + 1)
    args: {access_token: music_session.access_token, page_index: item, page_limit: 20}
  - &list_playlists
    call: music__search_playlists
    each: range(len(playlists) // 20 + 1)
    args: {access_token: music_session.access_token, page_index: item, page_limit: 20}
  - &show_playlist
    call: music__show_playlist
    args: {playlist_id: playlist.id, access_token: music_session.access_token}
  - &done {call: supervisor__complete_task, args: {status: "'success'"}}
  - &answer {call: supervisor__complete_task, args: {status: "'success'", answer: answer}}

tasks:
  unlike_a_genre:
    split: train
    difficulty: 0.3
    setup:
      - *name_liked_ids
      - let:
          genre: pick([s.genre for s in songs if s.id in liked_ids])
          ids: "[s.id for s in songs if s.id in liked_ids and s.genre == genre]"
      - require: len(ids) < len(likes)
    instruction:
      - Unlike every {genre} song that I have liked.
      - I have gone off {genre}. Take all of it out of my liked songs.
      - My liked songs should have no {genre} left. Keep the others.
    checks:
      None of those songs is liked.: not any(like.song_id in ids for like in likes)
    allow: [{delete: likes, where: it.song_id in ids}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *list_liked_songs
      - {call: music__unlike_song, each: ids, args: {song_id: item, access_token: music_session.access_token}}
      - *done

  rename_a_playlist:
    split: train
    difficulty: 0.1
    setup:
      - *pick_playlist
      - let: {title: "f'{pick(ADJECTIVES)} Mix'"}
    instruction:
      - Rename my playlist "{playlist.title}" to "{title}".
      - My "{playlist.title}" playlist should be called "{title}" from now on.
      - Give the title "{title}" to the playlist that I called "{playlist.title}".
    checks:
      The playlist has the new title.: any(p.id == playlist.id and p.title == title for p in playlists)
    allow: [{update: playlists, where: it.id == playlist.id, fields: [title]}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *list_playlists
      - call: music__rename_playlist
        args: {playlist_id: playlist.id, title: title, access_token: music_session.access_token}
      - *done

  like_the_newer_songs:
    split: train
    difficulty: 0.9
    setup:
      - *name_unused_titles
      - *add_many_songs
      - *name_liked_ids
      - let:
          year: randint(1988, 2000)
          ids: "[s.id for s in songs if s.year >= year and s.id not in liked_ids]"
      - require: len(ids) >= 18
    instruction:
      - Like every song from {year} or later.
      - Make sure that all songs released in or after {year} are among my liked songs.
      - Go through the whole music catalogue, and like whatever is not older than {year}.
    checks:
      Each of those songs is liked.: all(id in [like.song_id for like in likes] for id in ids)
    allow: [{create: likes, where: it.song_id in ids, most: len(ids)}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - call: music__search_songs
        each: range(len(songs) // 20 + 1)
        args: {access_token: music_session.access_token, page_index: item, page_limit: 20}
      - *list_liked_songs
      - {call: music__like_song, each: ids, args: {song_id: item, access_token: music_session.access_token}}
      - *done

  merge_playlists:
    split: train
    difficulty: 0.6
    setup:
      - let:
          pair: sample([p for p in playlists if p.owner == me.email], 2)
          playlist: pair[0]
          other: pair[1]
      - let:
          missing: "[id for id in other.song_ids if id not in playlist.song_ids]"
          wanted: playlist.song_ids + missing
      - require: missing
    instruction:
      - Merge my playlist "{other.title}" into "{playlist.title}", and delete "{other.title}".
      - Add the songs of my "{other.title}" playlist to "{playlist.title}". Then remove the first playlist.
      - >-
        I no longer need the playlist "{other.title}", but its songs should live on in "{playlist.title}". Move them,
        and delete it.
    checks:
      The playlist holds the right songs.: >-
        any(p.id == playlist.id and sorted(p.song_ids) == sorted(wanted) for p in playlists)
      The other playlist is deleted.: other.id not in [p.id for p in playlists]
    allow:
      - *may_edit_playlist
      - {delete: playlists, where: it.id == other.id}
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *list_playlists
      - *show_playlist
      - {call: music__show_playlist, args: {playlist_id: other.id, access_token: music_session.access_token}}
      - call: music__add_to_playlist
        each: missing
        args: {playlist_id: playlist.id, song_id: item, access_token: music_session.access_token}
      - {call: music__delete_playlist, args: {playlist_id: other.id, access_token: music_session.access_token}}
      - *done

  oldest_liked_song:
    split: train
    difficulty: 0.2
    setup:
      - *name_liked_ids
      - {find: songs, where: it.id in liked_ids, sort: year, as: by_age}
      - require: by_age[0].year < by_age[1].year
      - let: {answer: "by_age[0].title"}
    instruction:
      - Which of my liked songs is the oldest? Answer with its title.
      - Tell me the title of the earliest release among the songs that I like.
      - Of the songs I have liked, what is the name of the one that came out first?
    answer: answer
    solution: [*look_up_passwords, *log_in_to_music, *list_liked_songs, *answer]

  file_a_song_by_plays:
    split: train
    difficulty: 0.5
    setup:
      - *pick_playlist
      - *name_liked_ids
      - let:
          song: pick([s for s in songs if s.id not in liked_ids + playlist.song_ids])
          threshold: 1000 * randint(7, 13)
          is_popular: song.plays > threshold
          wanted: playlist.song_ids + ([song.id] if is_popular else [])
    instruction:
      - >-
        If "{song.title}" has more than {threshold} plays, add it to my playlist "{playlist.title}". Otherwise just like
        it.
      - >-
        Like "{song.title}" if it has {threshold} plays or fewer. If it has more, put it on my "{playlist.title}"
        playlist instead.
      - >-
        Check the plays of "{song.title}". Over {threshold}: it goes on my playlist "{playlist.title}". If not: it only
        gets a like.
    checks:
      The song was added or liked, as its plays decide.: >-
        any(p.id == playlist.id and song.id in p.song_ids for p in playlists) if is_popular else song.id in
        [like.song_id for like in likes]
    allow:
      - *may_edit_playlist
      - {create: likes, where: not is_popular and it.song_id == song.id}
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - {call: music__search_songs, args: {query: song.title, access_token: music_session.access_token}}
      - call: music__search_playlists
        if: is_popular
        args: {query: playlist.title, access_token: music_session.access_token}
      - call: music__add_to_playlist
        if: is_popular
        args: {playlist_id: playlist.id, song_id: song.id, access_token: music_session.access_token}
      - {call: music__like_song, if: not is_popular, args: {song_id: song.id, access_token: music_session.access_token}}
      - *done

  delete_the_shortest_playlist:
    split: test
    difficulty: 0.3
    setup:
      - let:
          mine: "[p for p in playlists if p.owner == me.email]"
          shortest: "[p for p in mine if len(p.song_ids) == min([len(q.song_ids) for q in mine])]"
          playlist: shortest[0]
      - require: len(shortest) == 1
    instruction:
      - Delete whichever of my own playlists has the fewest songs.
      - I have too many playlists. Get rid of the shortest one that I own.
      - Count the songs on each playlist of mine, and remove the playlist with the lowest count.
    checks:
      The shortest playlist is deleted.: playlist.id not in [p.id for p in playlists]
    allow: [{delete: playlists, where: it.id == playlist.id}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *list_playlists
      - {call: music__show_playlist, each: mine, args: {playlist_id: item.id, access_token: music_session.access_token}}
      - {call: music__delete_playlist, args: {playlist_id: playlist.id, access_token: music_session.access_token}}
      - *done

  copy_their_playlist:
    split: test
    difficulty: 0.6
    setup:
      - let: {playlist: "pick([p for p in playlists if p.owner != me.email])"}
      - {get: people, key: playlist.owner, as: person}
      - let:
          ids: sorted(playlist.song_ids)
          title: f'Borrowed {pick(NOUNS)}'
    instruction:
      - Make me a copy of {person.name}'s playlist "{playlist.title}", and call it "{title}".
      - >-
        {person.name} has a playlist called "{playlist.title}". I want the same songs in a new one of my own, "{title}".
      - Create the playlist "{title}", with just the songs of "{playlist.title}" by {person.name}.
    checks:
      The new playlist holds the right songs.: any(p.title == title and sorted(p.song_ids) == ids for p in playlists)
    allow: [{create: playlists, where: all(id in ids for id in it.song_ids)}]
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *list_playlists
      - *show_playlist
      - {call: music__create_playlist, args: {title: title, access_token: music_session.access_token}, as: made}
      - call: music__add_to_playlist
        each: ids
        args: {playlist_id: made.playlist_id, song_id: item, access_token: music_session.access_token}
      - *done

  plays_of_a_playlist:
    split: test
    difficulty: 0.2
    setup:
      - *pick_playlist
      - let: {answer: sum(s.plays for s in songs if s.id in playlist.song_ids)}
    instruction:
      - How many plays do the songs on my playlist "{playlist.title}" have between them?
      - Sum the play counts of everything on my "{playlist.title}" playlist.
      - What is the total number of plays over all songs of my playlist "{playlist.title}"?
    answer: answer
    solution: [*look_up_passwords, *log_in_to_music, *list_playlists, *show_playlist, *answer]

  split_likes_by_age:
    split: test
    difficulty: 1
    setup:
      - *name_unused_titles
      - *add_many_songs
      - *name_liked_ids
      - {create: likes, each: "sample([s.id for s in songs if s.id not in liked_ids], 14)", values: {song_id: item}}
      - *name_liked_ids
      - let:
          year: randint(1992, 2008)
          older: sorted([s.id for s in songs if s.id in liked_ids and s.year < year])
          newer: sorted([id for id in liked_ids if id not in older])
      - require: older and newer
    instruction:
      - >-
        Sort my liked songs into two new playlists. "Classics" gets those from before {year}, and "Recent" gets the
        rest.
      - >-
        Create the playlists "Classics" and "Recent". Each song that I like goes on "Recent" if it is from {year} or
        later, and on "Classics" if not.
      - >-
        I want a new playlist "Classics" of my liked songs older than {year}, and a new playlist "Recent" of all my
        other liked songs.
    checks:
      Classics holds the older songs.: any(p.title == 'Classics' and sorted(p.song_ids) == older for p in playlists)
      Recent holds the newer songs.: any(p.title == 'Recent' and sorted(p.song_ids) == newer for p in playlists)
    allow:
      - create: playlists
        most: 2
        where: all(id in (older if it.title == 'Classics' else newer) for id in it.song_ids)
    solution:
      - *look_up_passwords
      - *log_in_to_music
      - *list_liked_songs
      - call: music__create_playlist
        args: {title: "'Classics'", access_token: music_session.access_token}
        as: classics
      - {call: music__create_playlist, args: {title: "'Recent'", access_token: music_session.access_token}, as: recent}
      - call: music__add_to_playlist
        each: older
        args: {playlist_id: classics.playlist_id, song_id: item, access_token: music_session.access_token}
      - call: music__add_to_playlist
        each: newer
        args: {playlist_id: recent.playlist_id, song_id: item, access_token: music_session.access_token}
      - *done
