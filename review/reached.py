"""The stacks that a pull request reaches."""

import os
import tempfile
from pathlib import Path

from metalfleet.base.errors import Failure
from metalfleet.review.checkout import changed_files, confined, export, repository_of
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.promotion_file import Promotion
from metalfleet.stacks.reach import Reach


def reached(folder: Path, base: str, head: str | None = None) -> list[str]:
    """By what `head`, by default the working tree, has changed since it left `base`. Nothing of it is run."""
    repository = repository_of(folder)
    changed = changed_files(repository, base, head)
    with tempfile.TemporaryDirectory(prefix="metalfleet-") as scratch:
        export(repository, head, root := Path(scratch, "head").resolve())
        try:
            with confined(root):
                project = Project.at(root / folder.resolve().relative_to(repository))
                promotion = Promotion.of(project)
                reach, files = Reach(project, promotion.inputs), [root / name for name in changed]
                return [name for name in promotion.stacks if reach.is_reached(name, files)]
        except (Failure, PermissionError) as failure:
            raise Failure(str(failure).replace(f"{root}{os.sep}", "")) from None
