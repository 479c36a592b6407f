web: sidethread run
slack: sidethread slack
worker: sidethread worker
