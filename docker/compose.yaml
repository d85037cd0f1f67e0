# docker compose -f docker/compose.yaml up                       the small models, on a CPU
# docker compose -f docker/compose.yaml up maskworld-replicas    the same, as replicas over Valkey
# docker compose -f docker/compose.yaml up maskworld-cuda        SDAR in our engine
# docker compose -f docker/compose.yaml up maskworld-vllm        a model in vLLM
# docker compose -f docker/compose.yaml up maskworld-lmdeploy    SDAR in LMDeploy
#
# Each serves http://127.0.0.1:8000, so start one at a time. MODEL chooses another model.
name: maskworld

x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

x-server: &server
  image: maskworld:cpu
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  ports: ["127.0.0.1:8000:8000"]
  environment: &settings
    MASKWORLD_API_KEY: ${MASKWORLD_API_KEY:-}
    MASKWORLD_ALLOW_UNFIT: ${MASKWORLD_ALLOW_UNFIT:-}
    MASKWORLD_ALLOW_UNAUTHENTICATED: "1" # Only while the port is published on loopback.
  volumes: [&episodes "episodes:/home/maskworld/episodes"]
  stop_grace_period: 70s
  restart: unless-stopped

x-engine: &engine
  <<: *gpu
  ipc: host
  volumes: ["engine-models:/root/.cache/huggingface"]
  healthcheck:
    test: [CMD, python3, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]
    start_period: 30m

services:
  maskworld: *server

  maskworld-replicas:
    profiles: [replicas]
    image: nginx:1.28-alpine
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: {replica: {condition: service_healthy}}
    restart: unless-stopped

  replica:
    <<: *server
    profiles: [replicas]
    ports: []
    volumes: []
    deploy: {replicas: "${REPLICAS:-2}"}
    depends_on: {valkey: {condition: service_healthy}}
    environment:
      <<: *settings
      MASKWORLD_STORE: redis://valkey:6379

  valkey:
    profiles: [replicas]
    image: valkey/valkey:9.1
    command: [valkey-server, --appendonly, "yes", --appendfsync, always, --save, ""]
    volumes: ["valkey:/data"]
    healthcheck: {test: [CMD, valkey-cli, -e, ping], interval: 5s}
    restart: unless-stopped

  maskworld-cuda:
    <<: [*gpu, *server]
    profiles: [cuda]
    image: maskworld:cuda
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    environment:
      <<: *settings
      MASKWORLD_MODEL: ${MODEL:-JetLM/SDAR-8B-Chat}
    volumes: [*episodes, "models:/home/maskworld/huggingface"]

  maskworld-vllm:
    <<: *server
    profiles: [vllm]
    depends_on: {vllm: {condition: service_healthy}}
    environment:
      <<: *settings
      MASKWORLD_BACKEND_URL: http://vllm:8000
      MASKWORLD_MODEL: &vllm_model ${MODEL:-nvidia/Nemotron-Labs-Diffusion-8B}

  vllm:
    <<: *engine
    profiles: [vllm]
    image: vllm/vllm-openai:v0.35.0
    # Unless this is below 128, vLLM runs only 8 requests of a diffusion model at once.
    command: [*vllm_model, --max-num-seqs, "${MAX_NUM_SEQS:-64}"]
    environment: {VLLM_NO_USAGE_STATS: "1", HF_HUB_DISABLE_TELEMETRY: "1"}

  maskworld-lmdeploy:
    <<: *server
    profiles: [lmdeploy]
    depends_on: {lmdeploy: {condition: service_healthy}}
    environment:
      <<: *settings
      MASKWORLD_BACKEND_URL: http://lmdeploy:8000
      MASKWORLD_MODEL: &lmdeploy_model ${MODEL:-JetLM/SDAR-8B-Chat}

  lmdeploy:
    <<: *engine
    profiles: [lmdeploy]
    image: openmmlab/lmdeploy:v0.18.0-cu12.8
    # It does not read the block length from the checkpoint. With transformers 5 it also fails to
    # find SDAR's pad token and RoPE settings.
    command: [lmdeploy, serve, api_server, *lmdeploy_model, --backend, pytorch, --server-port, "8000",
      --dllm-block-length, "${BLOCK_LENGTH:-4}", --hf-overrides,
      '{"pad_token_id": 151643, "rope_parameters": {"rope_type": "default", "rope_theta": 1000000}}']
    environment: {HF_HUB_DISABLE_TELEMETRY: "1"}

volumes:
  episodes:
  valkey:
  models:
  engine-models:
