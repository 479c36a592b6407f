"""Real processes under kills, freezes and outages, judged from the outside. Run it with `make chaos`."""
