# One image a site. From the repository's root:
#   docker build -f deploy/Dockerfile --target source -t cp3net-source .
#   docker build -f deploy/Dockerfile --target target -t cp3net-target .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/cp3net
COPY . /src
RUN /opt/cp3net/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM python:3.11-slim-bookworm AS base
COPY --from=build /opt/cp3net /opt/cp3net
ENV PATH=/opt/cp3net/bin:$PATH
RUN install -d -m 1777 /exchange
WORKDIR /exchange

# Account 10001 trains and signs. Account 10002 serves, and shares only the service folder.
FROM base AS source
RUN apt-get update \
 && apt-get install -y --no-install-recommends nginx \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10000 cp3net-service \
 && useradd --uid 10001 --groups cp3net-service --home-dir /var/lib/cp3net-source cp3net-source \
 && useradd --uid 10002 --gid cp3net-service --home-dir /nonexistent cp3net-serve \
 && install -d -o 10001 -m 0700 /var/lib/cp3net-source \
 && install -d -o 10001 -g 10000 -m 2750 /var/lib/cp3net-service \
 && install -d -o 10002 -g 10000 -m 2750 /var/lib/cp3net-service/state
ENV SOURCE_SITE_HOME=/var/lib/cp3net-source SOURCE_SERVICE_HOME=/var/lib/cp3net-service
USER 10001
EXPOSE 8443
ENTRYPOINT ["source-site"]
CMD ["--help"]

FROM base AS target
RUN useradd --uid 10001 --home-dir /var/lib/cp3net-target cp3net-target \
 && install -d -o 10001 -m 0700 /var/lib/cp3net-target
ENV TARGET_SITE_HOME=/var/lib/cp3net-target
USER 10001
ENTRYPOINT ["target-site"]
CMD ["join"]
