"""What a rollout says: its waves beforehand, and how far it came if it stops."""

from collections.abc import Iterator, Mapping, Sequence

from metalfleet.base.consequence import Consequence, Level, abbreviate

NAMED = 50
"""How many members of each sort a message names."""
_WAY_ON = "The next `up` goes on from here. To go on without a member, name it in `rollout.down`."


def listed_waves(waves: Sequence[Sequence[str]]) -> Iterator[Consequence]:
    """With leading zeros, as a review sorts its lines."""
    for number, wave in enumerate(waves if len(waves) > 1 else (), 1):
        effect = f"goes in wave {number:0{len(str(len(waves)))}} of {len(waves)}"
        yield from (Consequence(Level.NOTICE, effect, key) for key in wave)


def wave_title(number: int, planned: int, *, has_more: bool) -> str:
    """Members that go down meanwhile take room, so there may be more waves than were planned."""
    return f"wave {number} of {max(planned, number + 1) if has_more else number}"


def stopped_rollout(
    name: str,
    reason: str,
    failed: Mapping[str, object],
    sorts: Mapping[str, Sequence[str]],
    way_on: str = _WAY_ON,
) -> str:
    """:param sorts: The members, by how far each has come."""
    return "\n".join(
        [
            f"the rollout of {name} stopped: {reason}",
            *(f"  {key}: {why}" for key, why in failed.items()),
            *(
                f"{sort} ({len(keys)}): {abbreviate(keys, NAMED) or 'none'}"
                for sort, keys in sorts.items()
                if keys or sort != "under way"
            ),
            way_on,
        ]
    )
