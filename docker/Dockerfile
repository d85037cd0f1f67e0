# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu  -t maskworld:cpu  .
#   docker build -f docker/Dockerfile --target cuda -t maskworld:cuda .
# For KubeRay, add: --build-arg EXTRAS=server,ray

FROM python:3.11.13-slim-bookworm AS base
ENV PATH=/opt/maskworld/bin:$PATH \
    PIP_CONSTRAINT=/src/constraints.txt \
    MASKWORLD_HOST=0.0.0.0 \
    MASKWORLD_PORT=8000 \
    MASKWORLD_STORE=/home/maskworld/episodes/episodes.sqlite \
    HF_HOME=/home/maskworld/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1
RUN python -m venv /opt/maskworld \
    && useradd --uid 10001 --create-home maskworld \
    && install -d -o maskworld "$HF_HOME" /home/maskworld/episodes
COPY constraints.txt /src/
EXPOSE 8000
# A large model may take minutes to download and load.
HEALTHCHECK --interval=15s --timeout=5s --start-period=15m \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['MASKWORLD_PORT']), timeout=4); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["maskworld"]
CMD ["serve"]

# PyPI's build of torch brings Triton and CUDA 13's libraries, which need the host's driver to be 580
# or later. Triton compiles its kernel launcher at start-up, with gcc.
FROM base AS cuda
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# GKE mounts the driver in /usr/local/nvidia, and does not tell the dynamic linker.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    MASKWORLD_DEVICE=cuda
RUN pip install --no-cache-dir torch==2.13.0
ARG EXTRAS=server,redis
RUN --mount=target=/src/maskworld pip install --no-cache-dir "/src/maskworld[$EXTRAS]"
USER 10001

FROM base AS cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --no-deps --index-url "$TORCH_INDEX" torch==2.13.0
ARG EXTRAS=server,redis
RUN --mount=target=/src/maskworld pip install --no-cache-dir "/src/maskworld[$EXTRAS]"
USER 10001
