"""`metalfleet unpack`"""

import argparse
import getpass
import sys
from pathlib import Path

from metalfleet.components.self_managed_rancher.pivot import backup


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "backup", type=Path, help="the file that a pivot wrote; its key goes to standard input"
    )
    parser.add_argument("folder", type=Path, help="a new folder, for `clusterctl move --from-directory`")


def run(options: argparse.Namespace) -> int:
    key = getpass.getpass("backupKey: ") if sys.stdin.isatty() else sys.stdin.read()
    count = backup.extract(options.backup, key.strip(), options.folder)
    print(
        f"{count} objects are in {options.folder}. They hold the cluster's keys in clear: delete it afterwards."
    )
    return 0
