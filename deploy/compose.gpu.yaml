# Add to either site's file, with a second -f. The host needs the NVIDIA Container Toolkit.
version: "3.9"

services:
  site:
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
