# Found by `maskworld discover`, and yours to edit. docs/discovery.md explains each field.
# A rule holds in the logs, which is no proof. `refusals` counts those that only it explained.
version: 1
rules:
  - action: add
    needs:
      - {fact: $name/found_in, has: counters, refusals: 26}
      - {fact: form, one_of: ['amount, name']}
  - action: read
    needs:
      - {fact: $name/found_in, has: counters, refusals: 21}
      - {fact: form, one_of: [name]}
