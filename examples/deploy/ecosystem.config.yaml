apps:
  - name: web
    script: server.py
    cwd: ..
    instances: max
    max_memory_restart: 300M
    kill_timeout: 10s
    env:
      PORT: 3000
    env_production:
      PYNODELOOP_HOST: 0.0.0.0
