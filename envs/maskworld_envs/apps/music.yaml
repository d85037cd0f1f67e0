constants:
  GENRES: [jazz, rock, folk, soul, techno, classical]
  MOODS: [Focus, Road Trip, Workout, Rainy Day, Dinner, Wind Down, Commute]

collections:
  songs: {}
  playlists: {}
  likes: {key: song_id, noun: like of song}

data:
  - let:
      artists: "[f'The {noun}s' for noun in sample(NOUNS, 6)]"
  - create: songs
    each: sample([f'{a} {n}' for a in sample(ADJECTIVES, 9) for n in sample(NOUNS, 6)], scaled(16, 40))
    values:
      title: item
      artist: pick(artists)
      genre: pick(GENRES)
      year: randint(1975, 2024)
      plays: 50 * randint(2, 400) + index
  - create: playlists
    each: sample(MOODS, 5)
    values:
      owner: me.email if index < 3 else pick(people).email
      title: item
      song_ids: "[song.id for song in sample(songs, randint(3, scaled(4, 8)))]"
  - {create: likes, each: "sample(songs, scaled(3, 9))", values: {song_id: item.id}}

x-shared:
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: music, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: ""}
  - &song {song_id: integer, title: string, artist: string, genre: string, year: integer, plays: integer}
  - &songs {type: array, items: {properties: *song}}
  - &get_song {get: songs, key: args.song_id, as: song}
  - &get_playlist {get: playlists, key: args.playlist_id, as: playlist}
  - &own_playlist {require: playlist.owner == user.username, code: forbidden, about: "playlist {args.playlist_id}"}
  - &free_title
    require: args.title not in [p.title for p in playlists if p.owner == user.username]
    code: duplicate
    about: playlist {args.title}

tools:
  music__login:
    description: Logs in to music, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: music
        where: "[it.app, it.username, it.password] == ['music', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  music__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  music__search_songs:
    description: Songs whose title, artist or genre hold every word of the query, by title. Pages after the last are empty.
    input: {access_token: *token, query: *query, page_index: *page_index, page_limit: *page_limit}
    output: *songs
    steps:
      - *auth
      - {find: songs, query: args.query, fields: [title, artist, genre], sort: title, as: found}
      - *paginate
    reply: result.items

  music__show_song:
    description: One song.
    input: {access_token: *token, song_id: integer}
    output: *song
    steps: [*auth, *get_song]
    reply: song

  music__list_liked_songs:
    description: The songs that you like. Pages after the last are empty.
    input: {access_token: *token, page_index: *page_index, page_limit: *page_limit}
    output: *songs
    steps:
      - *auth
      - {find: songs, where: "it.id in [like.song_id for like in likes]", sort: title, as: found}
      - *paginate
    reply: result.items

  music__like_song:
    description: Likes a song.
    input: {access_token: *token, song_id: integer}
    output: {message: string}
    steps:
      - *auth
      - *get_song
      - {create: likes, values: {song_id: args.song_id}}
    summary: {verb: added, about: "like of song {args.song_id}"}

  music__unlike_song:
    description: Takes back a like.
    input: {access_token: *token, song_id: integer}
    output: {message: string}
    steps:
      - *auth
      - {get: likes, key: args.song_id, as: like}
      - delete: like
    summary: {verb: removed, about: "like of song {args.song_id}"}

  music__search_playlists:
    description: Your playlists and other people's, by title or owner. Pages after the last are empty.
    input: {access_token: *token, query: *query, page_index: *page_index, page_limit: *page_limit}
    output: {type: array, items: {properties: {playlist_id: integer, title: string, owner: string}}}
    steps:
      - *auth
      - {find: playlists, query: args.query, fields: [title, owner], as: found}
      - *paginate
    reply: result.items

  music__show_playlist:
    description: A playlist with its songs.
    input: {access_token: *token, playlist_id: integer}
    output: {playlist_id: integer, title: string, owner: string, songs: *songs}
    steps: [*auth, *get_playlist]
    reply: "{**playlist, 'songs': [s for id in playlist.song_ids for s in songs if s.id == id]}"

  music__create_playlist:
    description: Makes an empty playlist.
    input: {access_token: *token, title: {type: string, minLength: 1}}
    output: {playlist_id: integer, message: string}
    steps:
      - *auth
      - *free_title
      - {create: playlists, values: {owner: user.username, title: args.title, song_ids: []}, as: playlist}
    reply: {playlist_id: playlist.id}

  music__rename_playlist:
    description: Renames one of your playlists.
    input: {access_token: *token, playlist_id: integer, title: {type: string, minLength: 1}}
    output: {message: string}
    steps:
      - *auth
      - *get_playlist
      - *own_playlist
      - *free_title
      - {update: playlist, set: {title: args.title}}

  music__delete_playlist:
    description: Deletes one of your playlists.
    input: {access_token: *token, playlist_id: integer}
    output: {message: string}
    steps: [*auth, *get_playlist, *own_playlist, {delete: playlist}]

  music__add_to_playlist:
    description: Adds a song to one of your playlists.
    input: {access_token: *token, playlist_id: integer, song_id: integer}
    output: {song_count: integer, message: string}
    steps:
      - *auth
      - *get_playlist
      - *own_playlist
      - *get_song
      - {require: args.song_id not in playlist.song_ids, code: duplicate, about: "entry for song {args.song_id}"}
      - {require: len(playlist.song_ids) < 50, code: limit_reached, about: songs in a playlist}
      - {update: playlist, set: {song_ids: "it.song_ids + [args.song_id]"}}
    reply: {song_count: len(playlist.song_ids)}
    summary: {verb: added, about: "song {args.song_id}"}

  music__remove_from_playlist:
    description: Removes a song from one of your playlists.
    input: {access_token: *token, playlist_id: integer, song_id: integer}
    output: {song_count: integer, message: string}
    steps:
      - *auth
      - *get_playlist
      - *own_playlist
      - {require: args.song_id in playlist.song_ids, code: not_found, about: "entry for song {args.song_id}"}
      - {update: playlist, set: {song_ids: "[id for id in it.song_ids if id != args.song_id]"}}
    reply: {song_count: len(playlist.song_ids)}
    summary: {verb: removed, about: "song {args.song_id}"}
