# Hospital B. It publishes no port.
#   SCANS=/srv/scans docker compose -f deploy/compose.target.yaml run --rm site enrol invitation.json
#   SCANS=/srv/scans docker compose -f deploy/compose.target.yaml up -d
version: "3.9"

services:
  site:
    image: cp3net-target
    build: { context: .., dockerfile: deploy/Dockerfile, target: target }
    command: [join]
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    shm_size: 2gb
    environment: [TARGET_SITE_PASSPHRASE, HTTPS_PROXY, NO_PROXY]
    volumes:
      - target:/var/lib/cp3net-target
      - ${EXCHANGE:-/srv/cp3net}:/exchange
      - ${SCANS:?Set SCANS to the folder of scans}:/exchange/data:ro

volumes:
  target:
