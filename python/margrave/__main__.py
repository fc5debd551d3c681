"""`python -m margrave`: runs a program with Margrave's classes in `sklearn.svm`."""

import runpy
import sys
from argparse import REMAINDER, ArgumentParser
from pathlib import Path

from margrave._patching import patch_sklearn


def main() -> None:
    parser = ArgumentParser(
        prog="python -m margrave",
        usage="%(prog)s [-h] (script.py | -m module) [arguments ...]",
        description="Runs a Python program with Margrave's classes in sklearn.svm.",
    )
    parser.add_argument("-m", action="store_true", help="the program is a module, not a script")
    parser.add_argument("program", nargs=REMAINDER, help="the program, and then its own arguments")
    options = parser.parse_args()
    if not options.program:
        parser.error("name a script, or a module after -m")
    program = options.program[0]
    if not (options.m or Path(program).exists()):
        parser.error(f"there is no file {program!r}; to run a module, put -m before its name")

    sys.argv = options.program
    patch_sklearn()
    if options.m:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        # As under `python script.py`, imports look beside the script, not in the current folder.
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
