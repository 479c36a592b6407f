# docker compose up --build -d
services:
  bot:
    build:
      context: .
{build_contexts}    env_file: .env
    volumes: ["data:/data"]
    # For Slack over HTTP, webhooks and OAuth, with PORT=3000 in .env. Put a TLS proxy in front.
    {ports_comment}ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges=true
      # The sandbox needs these three to create its namespaces. Remove them if no agent has a shell.
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined

volumes:
  data:
