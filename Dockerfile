# `netarena serve` in a container. Untested; docs/serving.md says how to run it.
FROM python:3.12-slim-bookworm

WORKDIR /opt/netarena
COPY Makefile ./
COPY scripts scripts
RUN scripts/apt-install make && make packages && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE ./
COPY netarena_gym netarena_gym
RUN pip install --no-cache-dir '.[openenv]' && useradd --create-home netarena

USER netarena
RUN netarena setup

EXPOSE 8000
CMD ["netarena", "serve", "--host", "0.0.0.0"]
