# Tasks in the files and notes apps.

x-shared:
  # Calls of a solution
  - &look_up_passwords {call: supervisor__show_account_passwords}
  - &log_in_to_files {call: files__login, args: logins.files, as: files_session}
  - &log_in_to_notes {call: notes__login, args: logins.notes, as: notes_session}
  - &done {call: supervisor__complete_task, args: {status: "'success'"}}

tasks:
  back_up_a_folder:
    split: train
    difficulty: 0.5
    setup:
      - let:
          folder: pick(FOLDERS)
          originals: "[f for f in files if starts_with(f.path, f'/{folder}/')]"
          copies: "[['/backup' + f.path, f.content] for f in originals]"
      - require: len(originals) > 1
    instruction:
      - Copy every file in /{folder} to /backup/{folder}, under the same name.
      - Back up my /{folder} folder. The copies go in /backup/{folder}, and keep their names.
      - I want a duplicate of each file of /{folder} in the folder /backup/{folder}, named as the original is.
    checks:
      Each file has its copy.: >-
        all(any(f.path == path and trim(f.content) == trim(content) for f in files) for path, content in copies)
    allow: [{create: files, where: "it.path in [path for path, content in copies]", most: len(copies)}]
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - call: files__list
        each: range(len(originals) // 20 + 1)
        args: {folder: "'/' + folder", access_token: files_session.access_token, page_index: item, page_limit: 20}
      - call: files__copy
        each: originals
        args: {path: item.path, new_path: "'/backup' + item.path", access_token: files_session.access_token}
      - *done

  sort_photos_by_year:
    split: train
    difficulty: 0.9
    setup:
      - create: files
        each: range(randint(18, 24))
        values:
          path: f'/camera/{randint(2019, 2024)}-0{randint(1, 9)}-{10 + index}.jpg'
          content: f'Photo of a {lower(pick(NOUNS))}.'
        as: photos
      - let: {moves: "[[f.id, f.path, f'/albums/{f.path[8:12]}/{f.path[8:]}', f.content] for f in photos]"}
    instruction:
      - The names of the photos in /camera start with their year. Move each to /albums/YEAR, and keep its name.
      - Empty /camera into one folder a year, such as /albums/2021, going by each file's name. Do not rename the files.
      - >-
        File every picture in /camera under /albums/<year>/, with the same file name. The year is the name's first four
        digits.
    checks:
      Each photo is in its year's folder.: >-
        all(any(f.path == move[2] and trim(f.content) == trim(content) for f in files) for move in moves for content in
        move[3:])
      No photo is left in /camera.: not any(starts_with(f.path, '/camera/') for f in files)
    allow:
      - {update: files, where: "it.id in [move[0] for move in moves]", fields: [path]}
      - {delete: files, where: "it.id in [move[0] for move in moves]"}
      - {create: files, where: "it.path in [move[2] for move in moves]", most: len(moves)}
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - call: files__list
        each: range(len(moves) // 20 + 1)
        args: {folder: "'/camera'", access_token: files_session.access_token, page_index: item, page_limit: 20}
      - call: files__move
        each: moves
        args: {path: "item[1]", new_path: "item[2]", access_token: files_session.access_token}
      - *done

  sum_the_receipts:
    split: train
    difficulty: 0.8
    setup:
      - let:
          receipts: "[[pick(['meals', 'travel', 'books']), randint(300, 9000) / 100] for n in range(randint(18, 24))]"
          category: pick(receipts)[0]
          answer: round(sum(total for kind, total in receipts if kind == category), 2)
      - create: files
        each: receipts
        values: {path: "f'/receipts/{101 + index}.txt'", content: "f'Category: {item[0]}. Total: ${money(item[1])}'"}
        as: saved
    instruction:
      - According to the files in /receipts, how many dollars did I spend on {category}?
      - Add up the totals of my {category} receipts in /receipts.
      - Each file in /receipts has a category and a total. What do those for {category} come to?
    answer: answer
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - call: files__list
        each: range(len(saved) // 20 + 1)
        args: {folder: "'/receipts'", access_token: files_session.access_token, page_index: item, page_limit: 20}
      - {call: files__read, each: saved, args: {path: item.path, access_token: files_session.access_token}}
      - {call: supervisor__complete_task, args: {status: "'success'", answer: answer}}

  append_to_a_note:
    split: train
    difficulty: 0.1
    setup:
      - let:
          note: pick(notes)
          line: f'Call {pick(FIRST_NAMES)} on {pick(DAYS)}'
          content: note.content + "\n" + line
    instruction:
      - Add the line "{line}" to the end of my note "{note.title}".
      - My note "{note.title}" needs a new last line, "{line}".
      - Below what the note "{note.title}" already says, write "{line}" on a line of its own.
    checks:
      The note ends with the new line.: any(n.id == note.id and trim(n.content) == trim(content) for n in notes)
    allow:
      - update: notes
        fields: [content]
        where: >-
          it.id == note.id and all(starts_with(content, trim(n.content)) and starts_with(n.content, it.content) for n in
          notes if n.id == it.id)
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - {call: notes__search, args: {query: note.title, access_token: notes_session.access_token}}
      - {call: notes__show, args: {note_id: note.id, access_token: notes_session.access_token}}
      - {call: notes__append, args: {note_id: note.id, line: line, access_token: notes_session.access_token}}
      - *done

  tag_notes_about_something:
    split: train
    difficulty: 0.5
    setup:
      - let:
          word: pick(['passport', 'insurance', 'landlord'])
          tag: pick(['urgent', 'admin', 'later'])
      - {update: "sample(notes, randint(2, 4))", set: {content: "it.content + f' Ask about the {word}.'"}}
      - let: {ids: "[n.id for n in notes if word in n.content]"}
    instruction:
      - Add the tag "{tag}" to every note that mentions the {word}.
      - Some of my notes say something about the {word}. Tag each of those "{tag}".
      - Find the notes with the word "{word}" in them, and give them the tag "{tag}".
    checks:
      Those notes gained the tag and no other.: >-
        all(n.tags == old.tags + [tag] for old in before.notes if old.id in ids for n in notes if n.id == old.id) and
        all(id in [n.id for n in notes] for id in ids)
    allow: [{update: notes, where: it.id in ids, fields: [tags]}]
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - {call: notes__search, args: {query: word, access_token: notes_session.access_token}}
      - {call: notes__add_tag, each: ids, args: {note_id: item, tag: tag, access_token: notes_session.access_token}}
      - *done

  append_or_create_a_note:
    split: train
    difficulty: 0.4
    setup:
      - let:
          title: pick(['Shopping', 'Groceries', 'To buy'])
          line: pick(['oat milk', 'lemons', 'rice', 'batteries', 'green tea'])
          exists: chance(0.5)
          first_line: pick(['bread', 'apples', 'soap'])
          content: first_line + "\n" + line if exists else line
      - create: notes
        if: exists
        values: {title: title, content: first_line, tags: "['home']", pinned: false}
        as: note
    instruction:
      - Add "{line}" as a new line of my note "{title}". If I have no such note, create it with only that line.
      - >-
        If there is a note called "{title}", append the line "{line}" to it. If there is none, start one that says just
        "{line}".
      - Put "{line}" on its own line at the end of my "{title}" note, making the note first if it does not exist.
    checks:
      The note has the right content.: any(n.title == title and trim(n.content) == trim(content) for n in notes)
    allow:
      - {create: notes, where: not exists}
      - update: notes
        fields: [content]
        where: it.title == title and all(starts_with(n.content, it.content) for n in notes if n.id == it.id)
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - {call: notes__search, args: {query: title, access_token: notes_session.access_token}}
      - call: notes__append
        if: exists
        args: {note_id: note.id, line: line, access_token: notes_session.access_token}
      - call: notes__create
        if: not exists
        args: {title: title, content: line, access_token: notes_session.access_token}
      - *done

  delete_redundant_copies:
    split: test
    difficulty: 0.7
    setup:
      - let: {originals: "sample(files, scaled(4, 8))"}
      - create: files
        each: originals
        values:
          path: "'/old' + item.path"
          content: item.content if chance(0.5) else item.content + ' With corrections.'
        as: copies
      - let: {redundant: "[copy for copy, original in zip(copies, originals) if copy.content == original.content]"}
      - let: {ids: "[f.id for f in redundant]"}
      - require: ids and len(ids) < len(copies)
    instruction:
      - >-
        The folder /old mirrors some of my files, so /old/work/a.txt is a copy of /work/a.txt. Delete the copies that
        are identical to their originals.
      - >-
        Delete each file under /old whose content equals that of the file at the same path without "/old". Keep those
        that differ.
      - Free some space in /old. Remove a file there only if its counterpart outside /old has exactly the same content.
    checks:
      The identical copies are deleted.: not any(f.id in ids for f in files)
    allow: [{delete: files, where: it.id in ids}]
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - call: files__list
        each: range(len(copies) // 20 + 1)
        args: {folder: "'/old'", access_token: files_session.access_token, page_index: item, page_limit: 20}
      - {call: files__read, each: copies + originals, args: {path: item.path, access_token: files_session.access_token}}
      - {call: files__delete, each: redundant, args: {path: item.path, access_token: files_session.access_token}}
      - *done

  pin_just_one_tag:
    split: test
    difficulty: 0.4
    setup:
      - let:
          tag: pick(TAGS)
          wrong: "[n for n in notes if n.pinned != (tag in n.tags)]"
          ids: "[n.id for n in wrong]"
      - require: any(n.pinned for n in wrong) and not all(n.pinned for n in wrong)
    instruction:
      - Pin all my notes that are tagged "{tag}", and unpin every other note.
      - From now on, a note should be pinned exactly if it has the tag "{tag}". Fix the ones that are not.
      - Only my "{tag}" notes deserve a pin. Go by the tags, and set or remove the pins accordingly.
    checks:
      The notes with the tag are pinned.: all(n.pinned for n in notes if tag in n.tags)
      The other notes are not pinned.: not any(n.pinned for n in notes if tag not in n.tags)
    allow: [{update: notes, where: it.id in ids, fields: [pinned]}]
    solution:
      - *look_up_passwords
      - *log_in_to_notes
      - call: notes__search
        each: range(len(notes) // 20 + 1)
        args: {access_token: notes_session.access_token, page_index: item, page_limit: 20}
      - call: notes__set_pinned
        each: wrong
        args: {note_id: item.id, pinned: not item.pinned, access_token: notes_session.access_token}
      - *done

  move_the_meeting:
    split: test
    difficulty: 0.3
    setup:
      - let:
          days: sample(DAYS, 2)
          draft: >-
            f'We meet on {days[0]} at the {pick(NOUNS)} Hall. Bring {randint(2, 9)} chairs, and confirm before
            {days[0]}.'
          content: replace(draft, days[0], days[1])
      - {create: files, values: {path: "f'/{pick(FOLDERS)}/invitation.txt'", content: draft}, as: file}
    instruction:
      - In my file invitation.txt, replace every "{days[0]}" with "{days[1]}". Change nothing else.
      - The meeting has moved from {days[0]} to {days[1]}. Swap the day wherever invitation.txt names it.
      - Edit invitation.txt so that it says {days[1]} in each place where it now says {days[0]}.
    checks:
      The file has the new day throughout.: any(f.path == file.path and trim(f.content) == trim(content) for f in files)
    allow:
      - update: files
        fields: [content]
        where: >-
          it.id == file.id and all(replace(trim(f.content[:1000]), days[0], days[1]) == content for f in files if f.id
          == it.id)
    solution:
      - *look_up_passwords
      - *log_in_to_files
      - {call: files__search, args: {query: "'invitation'", access_token: files_session.access_token}}
      - {call: files__read, args: {path: file.path, access_token: files_session.access_token}}
      - {call: files__overwrite, args: {path: file.path, content: content, access_token: files_session.access_token}}
      - *done
