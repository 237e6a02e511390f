"""One command a module: a docstring, `add_arguments(parser)` and `run(args) -> int`.

Modules import torch and the like inside `run`, so that `--help` stays quick.
"""
