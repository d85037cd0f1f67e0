version: 2
name: apps-v1
description: A person's music, payments, messages, files, notes, mail, shop and to-do apps, run by an assistant.
intro: |
  You work for a supervisor, and act in their apps. Each app needs a login, with the email from the supervisor app's
  show_profile and a password from its show_account_passwords. Lists come in pages, from page_index 0 until one is empty.
  Change only what the task asks for: a wrong change counts even if you undo it.
  When you are done, call the supervisor app's complete_task, with the answer if the task asks a question.
  If the task cannot be done as asked, change nothing, and call it with status "fail".

apps:
  supervisor: Your supervisor's profile, passwords and contacts, and the task to complete.
  music: Songs, likes and playlists.
  payments: A wallet and cards, payments to and from people, and payment requests.
  messages: Text messages to and from your supervisor's contacts.
  files: Files in folders.
  notes: Notes with titles and tags.
  mail: Email to and from your supervisor's contacts.
  shop: Products, a cart, orders and a wish list.
  todo: A to-do list, with due dates and priorities.
today: first(profiles).today

api_docs: true
http_errors: true
lenient_arguments: true
strict_judging: true
lasting_faults: true

data:
  # The supervisor has mail, a shop account and to-dos only above the default difficulty.
  - let: {has_every_app: "scaled(0, 1000) > 500"}

on_reset:
  - {create: active_tasks, values: {id: 1, instruction: instruction}}

# The task that a seed gives depends on the order of these files, and of the templates in them.
include:
  - supervisor.yaml
  - music.yaml
  - payments.yaml
  - messages.yaml
  - files.yaml
  - notes.yaml
  - supervisor_details.yaml
  - mail.yaml
  - shop.yaml
  - todo.yaml
  - tasks/across_apps.yaml
  - tasks/declining.yaml
  - tasks/files_and_notes.yaml
  - tasks/from_v0.yaml
  - tasks/messages.yaml
  - tasks/music.yaml
  - tasks/payments.yaml
