"""The program that converts a file to text, or to an image that a model accepts.

It runs as a subprocess, because a thread cannot be killed or given a memory limit. Each library is imported
only for its own format.
"""
