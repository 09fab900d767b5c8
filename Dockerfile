# `netarena serve` in a container. docs/serving.md says how to run it.
FROM debian:13-slim

WORKDIR /opt/netarena
COPY Makefile ./
COPY scripts scripts
RUN scripts/apt-install ca-certificates make python3 python3-venv && make packages && rm -rf /var/lib/apt/lists/*

COPY constraints.txt pyproject.toml README.md LICENSE ./
# The package's suites are links to these files.
COPY envs/*.toml envs/
COPY netarena_gym netarena_gym
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt '.[openenv]'
RUN useradd --create-home netarena
ENV PATH=/opt/venv/bin:$PATH

USER netarena
RUN netarena setup

EXPOSE 8000
CMD ["netarena", "serve", "--host", "0.0.0.0"]
