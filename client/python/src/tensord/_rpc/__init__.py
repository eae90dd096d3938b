"""Settings, connections and retries: how requests reach a server."""
