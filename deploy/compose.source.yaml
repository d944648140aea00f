# Hospital A. `site` runs single commands and publishes no port; `serve` sees no scan and no key.
#   SCANS=/srv/scans docker compose -f deploy/compose.source.yaml run --rm site train
#   SCANS=/srv/scans docker compose -f deploy/compose.source.yaml up -d serve
version: "3.9"

x-source: &source
  image: cp3net-source
  build: { context: .., dockerfile: deploy/Dockerfile, target: source }
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  site:
    <<: *source
    profiles: [commands]
    shm_size: 2gb
    environment: [SOURCE_SITE_PASSPHRASE]
    volumes:
      - site:/var/lib/cp3net-source
      - service:/var/lib/cp3net-service
      - ${EXCHANGE:-/srv/cp3net}:/exchange
      - ${SCANS:?Set SCANS to the folder of scans}:/exchange/data:ro

  serve:
    <<: *source
    user: "10002:10000"
    command: [serve, --listen, 0.0.0.0, --port, "8443"]
    restart: unless-stopped
    ports: ["${PORT:-8443}:8443"]
    volumes:
      - service:/var/lib/cp3net-service

volumes:
  site:
  service:
