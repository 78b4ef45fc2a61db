"""For every kind that metalfleet writes: set each optional block, let the controller write back, remove the block.

The objects are those that the stacks of `key_examples` declare. The API server has upstream's CRDs where they are at hand.
"""

from collections import defaultdict
from copy import deepcopy
from functools import cache

import pytest

from metalfleet.catalog.sources import read_objects
from metalfleet.kube.apply.drift import differing_paths
from metalfleet.kube.apply.set_state import SetState, judge
from metalfleet.kube.apply.writer import Writer
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import CRD, NAMESPACE, Ref
from metalfleet.kube.resources.state import OBJECT_SET
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.served import Served, upstream
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import all_systems
from support import keys
from support.key_examples import EXAMPLES

GO_TYPES = {kind: go_type for system in all_systems() for kind, go_type in system.written_back.items()}
INVALID = 422


@cache
def declared():
    """By kind, each object with its set and its member's key."""
    found = defaultdict(list)
    for name in EXAMPLES:
        for resource in keys.declared(name).resources.values():
            if resource.type == OBJECT_SET:
                state = SetState({**resource.inputs, "owner": "test"})
                for key in state.members:
                    for obj in state.objects(key):
                        found[Ref.of(obj).type].append((state, key, obj))
    return {kind: each for kind, each in found.items() if kind not in (NAMESPACE, CRD)}


@pytest.fixture(scope="module")
def sim(start_cluster):
    sim = Simulator(start_cluster(simulate=False))
    files = upstream().glob("*/crds/*.yaml") if upstream() else ()
    real = [crd["spec"] for file in files for crd in read_objects(file.read_bytes(), str(file))]
    plurals = {(each["group"], each["names"]["kind"]): each["names"]["plural"] for each in real}
    sim.serve(
        Served(kind, plural, namespaced=bool(Ref.of(objects[0][-1]).namespace))
        for kind, objects in declared().items()
        if not sim.api.serves(kind)
        for plural in [plurals.get((kind.api_version.partition("/")[0], kind.kind), f"{kind.kind.lower()}s")]
    )
    for name in {Ref.of(obj).namespace for objects in declared().values() for *_, obj in objects} - {None}:
        sim.api.apply(NAMESPACE.new(name))
    return sim


def blocks(value, path=()):
    """The path of each map and list, through the first item of a list."""
    for key, item in value.items() if isinstance(value, dict) else [*enumerate(value)][:1]:
        if isinstance(item, dict | list) and (path or key != "metadata"):
            yield from [(*path, key)] * (isinstance(key, str) and (*path, key) != ("spec",))
            yield from blocks(item, (*path, key))


def without(obj, path):
    parent = copy = deepcopy(obj)
    for key in path[:-1]:
        parent = parent[key]
    del parent[path[-1]]
    return copy


class RoundTrip:
    def __init__(self, sim, state, key, ref):
        self.sim, self.state, self.key, self.ref = sim, state, key, ref
        self.go_type = GO_TYPES.get(ref.type, GoType(keeps=[""]))
        self.writer = Writer(sim.api, state, state)
        self.writer.patches, self.applied = False, None
        # A lifecycle may count on a block that the server can do without.
        self.writer.lifecycle.desired = lambda obj, live: obj

    def apply(self, obj):
        """The content, once the controller has written it back."""
        self.as_applied = self.writer.apply(obj, self.sim.api.get(self.ref), old=self.applied)
        self.applied, self.live = obj, self.sim.write_back(self.as_applied, self.go_type)
        return {key: value for key, value in self.live.items() if key != "metadata"}

    def drift(self):
        again = self.writer.apply(self.applied, self.live, dry_run=True)
        return differing_paths(again, self.live) + differing_paths(self.live, again)

    def said_of_no_edit(self, live):
        objects = self.state.objects(self.key)
        return judge(
            self.state,
            self.state,
            [MemberChange(self.key, objects, objects, live={self.ref: live})],
            self.sim.api,
        )

    def clear(self):
        self.applied = None
        if self.sim.api.delete(self.ref):
            self.sim.api.patch(self.ref, {"metadata": {"finalizers": None}})


def faults(trip, obj, path):
    """None if the server takes no object without the block, or no edit of it."""
    try:
        bare = trip.apply(without(obj, path))
        trip.apply(obj)
    except ApiError as error:
        if error.status == INVALID:
            return None
        raise
    found = [f"drift at {each}" for each in trip.drift()]
    if (said := trip.said_of_no_edit(trip.live)) != trip.said_of_no_edit(trip.as_applied):
        found.append(f"the controller's write leads to {said}")
    try:
        after = trip.apply(without(obj, path))
    except ApiError as error:
        return [*found, *([] if "immutable" in str(error) else [f"cannot be removed: {error}"])]
    return found + ([] if after == bare else [f"leaves {differing_paths(after, bare) or after}"])


def test_every_optional_block_can_be_set_and_removed_with_no_drift(sim):
    found, tried = {}, defaultdict(set)
    for kind, objects in declared().items():
        for state, key, obj in objects:
            for path in (path for path in blocks(obj) if path not in tried[kind]):
                trip = RoundTrip(sim, state, key, Ref.of(obj))
                if any(
                    path[: len(each)] == each
                    for each in trip.writer.lifecycle.created_only.get(kind.kind, ())
                ):
                    continue
                if (seen := faults(trip, obj, path)) is not None:
                    tried[kind].add(path)
                    found |= {f"{kind.kind} {'.'.join(map(str, path))}": seen} if seen else {}
                trip.clear()
    assert not found, "\n".join(f"{block}: {seen}" for block, seen in found.items())
    with_blocks = {
        kind for kind, objects in declared().items() if any(any(blocks(obj)) for *_, obj in objects)
    }
    assert sorted(kind.kind for kind in with_blocks & GO_TYPES.keys() if not tried[kind]) == []
