"""Declared git repositories: each task's working copy, and its pull request."""
