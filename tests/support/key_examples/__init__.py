"""Stacks that between them use every key of the configuration, for `keys`.

Each is set up so that an edit does its worst: hosts are cleaned, consents are given, and repositories prune.
"""

from support.key_examples.apps import APPS
from support.key_examples.bare_metal import BARE_METAL
from support.key_examples.cluster_api import CLUSTER_API
from support.key_examples.harvester import HARVESTER
from support.key_examples.inventory import INVENTORY
from support.key_examples.ocm import FLEETS
from support.key_examples.rancher import RANCHER
from support.key_examples.stack import STACK

EXAMPLES = CLUSTER_API | RANCHER | HARVESTER | FLEETS | BARE_METAL | INVENTORY | APPS | STACK
