"""Applies a program to real API servers without the Pulumi CLI, in a tenth of the time.

The program, every dynamic provider and the clusters are real. The engine's part is played here, and Helm's
own CLI installs releases. What depends on the engine (secrets in state, `--target`, aliases, the text of a
preview) needs `Project`.
"""

import base64
import json
import subprocess
from dataclasses import dataclass, replace
from unittest import mock

import dill
import pulumi
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.provider import known
from metalfleet.kube.resources.removal import require_removable
from metalfleet.kube.resources.state import RELEASE, ResourceRecord
from metalfleet.sandbox import command_plugin
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.mock_run import run_with_mocks
from support.settings import environment


@dataclass
class Saved:
    declared: ResourceRecord
    id: str
    inputs: dict
    outputs: dict


def _revealed(value):
    if isinstance(value, dict):
        return {key: _revealed(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_revealed(item) for item in value]
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def _provider(inputs):
    return dill.loads(base64.b64decode(inputs["__provider"])) if "__provider" in inputs else None


class DirectStack:
    """`config` is stack configuration (see `settings`), or a function that declares resources.

    `up`, `preview` and `destroy` raise `Failure` where Pulumi would fail, and return what they change, as
    `{"name": "create" | "update" | "delete"}`. What providers print goes to standard error.
    """

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.state = {}
        self.outputs = {}

    def preview(self, config):
        return self.up(config, preview=True)

    def up(self, config, *, preview=False):
        changed, failures = {}, []

        def program():
            if callable(config):
                return config()
            site = StackBuilder(environment(config))
            outputs = {entry.name: site.component(entry).outputs for entry in site.environment.components}
            return pulumi.Output.from_input(outputs).apply(self.outputs.update) and None

        def engine(declared):
            try:
                if failures:
                    raise failures[0]
                return self._step(declared, changed, preview)
            except Exception as error:
                failures.append(error)
                raise

        try:
            declared = [each.urn for each in run_with_mocks(program, engine, preview=preview)]
        except Exception:
            if failures:
                raise failures[0] from None
            raise
        self._delete([urn for urn in self.state if urn not in declared], changed, preview)
        return changed

    def interrupted(self, config):
        """An `up` that is stopped before its deletions."""
        with mock.patch.object(self, "_delete"):
            self.up(config)

    def destroy(self):
        changed = {}
        self._delete(list(self.state), changed, preview=False)
        return changed

    def saved(self):
        """The state, as a removal is judged from it."""
        return [
            replace(each.declared, inputs=each.inputs | each.outputs, id=each.id)
            for each in self.state.values()
        ]

    def deferred(self):
        return sites.deferred(self.saved())

    def refresh(self):
        for saved in self.state.values():
            if provider := _provider(saved.inputs):
                result = provider.read(saved.id, dict(saved.outputs))
                saved.outputs, saved.inputs = result.outs, result.inputs or saved.inputs

    def _step(self, declared, changed, preview):
        inputs, old = _revealed(declared.inputs), self.state.get(declared.urn)
        if old:
            inputs |= {key: old.inputs[key] for key in declared.ignore_changes if key in old.inputs}
        if provider := _provider(inputs):
            result = provider.check(dict(old.inputs) if old else {}, inputs)
            if result.failures:
                raise Failure("\n".join(failure.reason for failure in result.failures))
            inputs = result.inputs
        if old and old.inputs == inputs:
            if not preview:
                old.declared = declared
            return old.id, old.outputs
        changed[declared.name] = "update" if old else "create"
        if preview:
            return old.id if old else "", {}
        assert all(map(known, inputs.values()))
        id_, outputs = old.id if old else declared.name, inputs
        if provider and old:
            outputs = provider.update(id_, dict(old.outputs), dict(inputs)).outs
        elif provider:
            created = provider.create(dict(inputs))
            id_, outputs = created.id, created.outs
        elif declared.type == RELEASE:
            outputs = self._install(declared, inputs, upgrade=bool(old))
        elif declared.type == command_plugin.TYPE:
            outputs = self._command("update" if old else "create", inputs, old.outputs if old else {})
        self.state[declared.urn] = Saved(declared, id_, inputs, outputs)
        return id_, outputs

    def _delete(self, urns, changed, preview):
        saved = {each.urn: each for each in self.saved()}
        staying, abandoned = [each.inputs for urn, each in saved.items() if urn not in urns], set()
        if (urns and not preview) or any(saved[urn].protect for urn in urns):
            abandoned = sites.abandoned(
                require_removable([saved[urn] for urn in urns], staying, applied=not preview)
            )
        while urns:
            needed = {other for urn in urns for other in self.state[urn].declared.dependencies}
            urn = next(urn for urn in reversed(urns) if urn not in needed)
            urns.remove(urn)
            saved = self.state[urn]
            changed[saved.declared.name] = "delete"
            if preview:
                continue
            if (
                saved.declared.retain_on_delete
                or saved.declared.deleted_with in urns
                or saved.inputs.get("cluster") in abandoned
            ):
                pass
            elif provider := _provider(saved.inputs):
                provider.delete(saved.id, dict(saved.outputs))
            elif saved.declared.type == RELEASE:
                self._helm(saved.declared, "uninstall", saved.inputs["name"])
            elif saved.declared.type == command_plugin.TYPE:
                self._command("delete", saved.outputs, saved.outputs)
            del self.state[urn]

    def _command(self, phase, inputs, previous):
        return command_plugin.run(phase, inputs, previous, self.sandbox.environment())

    def _install(self, declared, inputs, *, upgrade):
        verb = ["upgrade"] if upgrade else ["install", "--replace", "--create-namespace"]
        wait = ["--wait=legacy", f"--timeout={inputs['timeout']}s", "--server-side=false"]
        arguments = [*verb, inputs["name"], inputs["chart"], *wait, "--values=-", "--output=json"]
        release = json.loads(self._helm(declared, *arguments, values=inputs.get("values", {})))
        return {**inputs, "status": {"revision": release["version"], "status": "deployed"}}

    def _helm(self, declared, *arguments, values=None):
        claim = self.state[
            next(urn for urn in declared.dependencies if "ReleaseClaim::" + declared.name in urn)
        ]
        kubeconfig = claim.inputs["kubeconfig"]
        if "\n" in kubeconfig:
            file = self.sandbox.folder / f"helm-{claim.id}"
            file.write_text(kubeconfig)
            kubeconfig = file
        command = [
            "helm",
            *arguments,
            f"--namespace={claim.inputs['namespace']}",
            f"--kubeconfig={kubeconfig}",
        ]
        result = subprocess.run(
            command, input=json.dumps(values), env=self.sandbox.environment(), capture_output=True, text=True
        )
        if result.returncode:
            raise Failure(result.stderr)
        return result.stdout
