"""Compares two revisions of a stack with no cluster, state or passphrase.

Both are data for the code that is running now. Nothing of theirs is run.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.review.checkout import confined, export, repository_of
from metalfleet.review.model import Review
from metalfleet.review.offline import Side, aliased, compared, declare
from metalfleet.review.raw_config_diff import raw_config
from metalfleet.stacks import stack_file
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.includes.guard import included, losses
from metalfleet.stacks.includes.layered import read


def compare(file: Path, base: str, head: str | None = None) -> Review:
    """Review the stack file as of `head`, by default the working tree, against the revision `base`."""
    repository = repository_of(next(folder for folder in file.absolute().parents if folder.is_dir()))
    relative = file.parent.resolve().relative_to(repository) / file.name
    with tempfile.TemporaryDirectory(prefix="metalfleet-") as scratch:
        old, new = (Path(scratch, name).resolve() for name in ("base", "head"))
        export(repository, base, old)
        export(repository, head, new)
        if not any(os.path.lexists(root / relative) for root in (old, new)):
            raise Failure(f"neither revision has {relative}; check the name, and that git does not ignore it")
        after = _load(new, relative, None)
        notes = []
        try:
            before = _load(old, relative, after.environment)
        except Failure as failure:
            raise Failure(
                f"{base} cannot be compared with, as it has mistakes of its own:\n{failure}"
            ) from None
        if not os.path.lexists(new / relative):
            notes.append(
                "The stack file is gone. That alone removes nothing: this shows what `destroy` would do."
            )
        with confined(new):
            review = compared(before, after, stack_name(file))
            is_meant = not after.environment.seems_lost(new / relative)
        if os.path.lexists(new / relative) and not is_meant:
            refused = refusal(review.stack, stack_file.NOTHING_DECLARED)
            review = replace(review, consequences=(refused, *review.consequences))
        if os.path.lexists(new / relative):
            was, now = (included(side.environment.layers) for side in (before, after))
            with confined(new):
                lost = [*losses(was, now, read(new / relative))]
            review = replace(review, consequences=(*lost, *review.consequences))
        # A component's own Guard has said what is wrong with that component alone.
        if all(each.level is not Level.REFUSED for each in review.consequences):
            unworkable = (refusal(*each) for each in after.environment.unworkable())
            review = replace(review, consequences=(*unworkable, *review.consequences))
    fleets = after.environment.of_key("bareMetal")
    left_out = (f"{each.name}: {note}" for each in fleets for note in getattr(each, "notes", ()))
    review = replace(review, consequences=tuple(_from_root(each, new) for each in review.consequences))
    return replace(review, base=base, unknown=(*notes, *review.unknown), notes=tuple(left_out))


def _from_root(consequence: Consequence, root: Path) -> Consequence:
    return consequence._replace(effect=consequence.effect.replace(f"{root}{os.sep}", ""))


def stack_name(file: Path) -> str:
    return file.stem.removeprefix("Pulumi.")


def _load(root: Path, relative: Path, successor: Environment | None) -> Side:
    if not os.path.lexists(root / relative):
        return declare(Environment())
    try:
        with confined(root):
            environment = Environment.from_file(root / relative)
            bundle = environment.bundle and Path(os.path.realpath(environment.base / environment.bundle))
            if bundle and not bundle.is_relative_to(root):
                environment = replace(environment, bundle="a bundle outside the repository")
            environment = aliased(environment, successor) if successor else environment
            document = stack_file.read(root / relative)
            as_written = raw_config(environment, environment.layers or document["config"])
            return replace(declare(environment), raw_config=as_written, uses_esc="environment" in document)
    except (Failure, PermissionError) as failure:
        raise Failure(str(failure).replace(f"{root}{os.sep}", "")) from None
