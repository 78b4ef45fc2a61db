"""Asks a site whether it answers, as the program declares it. All sites are therefore waited for at once."""

import asyncio
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import pulumi
from pydantic import SecretStr

from metalfleet.kube.apply.consequence_report import report_unknown
from metalfleet.kube.client.connection import client
from metalfleet.kube.client.outages import outage
from metalfleet.kube.resources.sites import NO_ANSWER


class SiteAnswer:
    def __init__(
        self, name: str, kubeconfig: pulumi.Input[str] | SecretStr | Path, context: str | None
    ) -> None:
        self._name, self._context = name, context
        self._outage: Future[str | None] | None = None
        self.silence: pulumi.Output[str]
        """Empty if it answers."""
        if isinstance(kubeconfig, str | Path | SecretStr):
            text = kubeconfig.get_secret_value() if isinstance(kubeconfig, SecretStr) else str(kubeconfig)
            self._outage = self._ask(text)
            self.silence = pulumi.Output.from_input(self._verdict(self._outage))
        else:
            given: pulumi.Output[str] = pulumi.Output.from_input(kubeconfig)
            self.silence = pulumi.Output.unsecret(given.apply(lambda text: self._verdict(self._ask(text))))

    def is_known_to_be_down(self) -> bool:
        """It waits for the answer. Of a site whose kubeconfig is an `Output`, nothing is known this early."""
        return bool(self._outage and self._outage.result())

    def _ask(self, kubeconfig: str) -> Future[str | None]:
        return outage(partial(client, {"kubeconfig": kubeconfig, "context": self._context}))

    async def _verdict(self, answer: Future[str | None]) -> str:
        if not (why := await asyncio.wrap_future(answer)):
            return ""
        pulumi.log.warn(f"cluster {self._name} {NO_ANSWER}, so this run leaves it as it is: {why}")
        report_unknown(f"What cluster {self._name} holds, as it {NO_ANSWER}. It is left as it is.")
        return NO_ANSWER
