resources: [../valkey, server.yaml]
