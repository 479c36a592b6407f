"""Reads channels and threads, and searches, for the agents' Slack tools."""
