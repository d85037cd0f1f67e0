resources: [../valkey, rayservice.yaml]
