"""Repositories to review, and every component's disruptive edits."""

import importlib
import pkgutil
import subprocess

import support
from metalfleet.review.markdown import markdown
from support.project import write_stack_file

MGMT = {"clusters": {"mgmt": {"kubeconfig": "mgmt.kubeconfig"}}}


def all_edits():
    """The rows of every `EDITS` list, by the module that has it."""
    modules = (
        importlib.import_module(f"support.{each.name}") for each in pkgutil.iter_modules(support.__path__)
    )
    return {module.__name__.partition(".")[2]: module.EDITS for module in modules if hasattr(module, "EDITS")}


def assert_found(review, level, phrase, subject=None):
    found = [
        each
        for each in review.consequences
        if each.level is level and phrase in f"{each.subject}: {each.effect}"
    ]
    assert found, review.consequences
    assert subject is None or subject in {each.subject for each in found}
    assert phrase.replace("`", "") in markdown(review).replace("`", "")


class Repository:
    """A git repository with the stack `prod`."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "Pulumi.prod.yaml"
        folder.mkdir(exist_ok=True)
        self.git("init", "--quiet")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        command = ["git", *identity, *arguments]
        return subprocess.run(
            command, cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    def write(self, config):
        write_stack_file(self.file, {**MGMT, **config})

    def commit(self, config=None):
        if config is not None:
            self.write(config)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Edit")
        return self.git("rev-parse", "HEAD")
