version: 1
goals:
  - task: "Bring {name} to {count}."
    checks: [{state: "counters/{name}", has: "{count}"}]
