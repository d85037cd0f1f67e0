# A draft: it runs as it is. Effects were guessed from the tools' names, so read them over.
# A tool with no steps changes nothing, and its reply is invented once for each distinct call.
# `maskworld world check` tests this file, and docs/world-specs.md explains the format.
version: 1
name: shell
domain: terminal
description: A shell on a mail server
tasks:
- instruction: Explore.
  checks: []
