"""`POST /webhooks/<name>`, which fires a webhook trigger."""
