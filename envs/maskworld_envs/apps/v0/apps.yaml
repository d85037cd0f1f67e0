# Apps-v0. Stored tasks and episodes depend on these files, so they stay as they are.
version: 2
name: apps
description: A person's music, payments, messages, files and notes apps, run by an assistant.
intro: |
  You work for a supervisor, and act in their apps. Each app needs a login:
  supervisor_list_accounts has the usernames and passwords. Change only what the task asks for.
  When you are done, call supervisor_complete_task, with the answer if the task asks a question.
apps:
  supervisor: Your supervisor's profile, passwords and contacts, and the task to complete.
  music: Songs, likes and playlists.
  payments: A wallet and cards, payments to and from people, and payment requests.
  messages: Text messages to and from your supervisor's contacts.
  files: Files in folders.
  notes: Notes with titles and tags.
today: first(profiles).today
include:
  - supervisor.yaml
  - music.yaml
  - payments.yaml
  - messages.yaml
  - files.yaml
  - notes.yaml
  - tasks.yaml
