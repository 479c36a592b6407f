import sys
from pathlib import Path

# `python -m` puts the working directory first, where a project's own `agents/` would replace Sidethread's.
if sys.path[0] == str(Path.cwd()) != str(Path(__file__).parents[1]):
    del sys.path[0]

from sidethread.cli import main

main()
