resources: [valkey.yaml]
