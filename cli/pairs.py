"""Arguments of the form CLUSTER=VALUE."""

import argparse


def pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(
            f"{text!r} lacks a cluster's name or its value; write it like mgmt=VALUE"
        )
    return name, value
