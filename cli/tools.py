"""`metalfleet tools`"""

import argparse
from pathlib import Path

from metalfleet.catalog import tools
from metalfleet.catalog.bundle import Bundle
from metalfleet.catalog.programs import OPTIONAL


def arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--bundle", type=Path, metavar="FOLDER", help="install a bundle's programs, offline")
    source.add_argument("--with", dest="extra", action="append", choices=OPTIONAL, help="also install this")
    parser.add_argument("--path", action="store_true", help="print only the folder to put on PATH")


def run(options: argparse.Namespace) -> int:
    if options.bundle:
        tools.install_from(Bundle(options.bundle))
    else:
        tools.install([OPTIONAL[name] for name in options.extra or ()])
    print(tools.bin_folder() if options.path else f"The tools are in {tools.bin_folder()}")
    return 0
