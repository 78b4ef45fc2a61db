"""Asks Redfish BMCs, with GET requests only, whether an inventory is right about them."""

import asyncio
import json
import re
import ssl
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import httpx2

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.bmc import Bmc
from metalfleet.components.bare_metal.hosts.macs import mac_address
from metalfleet.components.common.fields import readable

CONCURRENCY = 64
_SYSTEMS = "/redfish/v1/Systems"
_MAX_BYTES = 4 * 2**20
_MAX_INTERFACES = 256

Verdict = Literal[
    "ok", "unconfirmed", "skipped", "no-answer", "untrusted", "no-login", "refused", "wrong-mac", "error"
]
_Login = tuple[str, str]


class Result(NamedTuple):
    verdict: Verdict
    detail: str = ""
    power: str | None = None

    @property
    def failed(self) -> bool:
        return self.verdict not in ("ok", "unconfirmed", "skipped")


class _Stop(Exception):  # noqa: N818
    def __init__(self, verdict: Verdict, detail: str, status: int | None = None) -> None:
        self.result, self.status = Result(verdict, detail), status


def probe(
    hosts: Sequence[Host],
    *,
    username: str | None = None,
    password: str | None = None,
    ca_file: Path | None = None,
    timeout: float = 20,
) -> list[Result]:
    """A result for each host, in order. `username` and `password` serve the hosts that have none."""
    try:
        trust = ssl.create_default_context()
        if ca_file:
            trust.load_verify_locations(ca_file)
    except OSError as error:
        raise Failure(f"cannot read certificates in PEM form from {ca_file}: {error.strerror}") from None
    return asyncio.run(_Prober(username, password, trust, timeout).all(hosts))


class _Prober:
    def __init__(
        self, username: str | None, password: str | None, trust: ssl.SSLContext, timeout: float
    ) -> None:
        self.username, self.password, self.trust, self.timeout = username, password, trust, timeout
        self.slots = asyncio.Semaphore(CONCURRENCY)
        self.turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.hopeless: dict[tuple[str, _Login | None], Result] = {}

    async def all(self, hosts: Sequence[Host]) -> list[Result]:
        return list(await asyncio.gather(*map(self._one, hosts)))

    def _login(self, bmc: Bmc) -> _Login | None:
        username, password = readable(bmc.username) or self.username, readable(bmc.password) or self.password
        return (username.strip(), password.strip()) if username and password else None

    async def _one(self, host: Host) -> Result:
        endpoint, login = host.bmc.endpoint, self._login(host.bmc)
        if not endpoint.driver.redfish:
            return Result("skipped", f"{endpoint.scheme} is not Redfish")
        # The systems of one BMC take turns, so that it sees a wrong login once. BMCs lock accounts.
        async with self.turns[endpoint.origin], self.slots:
            if earlier := self.hopeless.get((endpoint.origin, login)):
                return earlier._replace(detail=f"{earlier.detail} (as for another host; not tried again)")
            # No proxy from the environment: Ironic goes straight there, and so must the login.
            async with httpx2.AsyncClient(
                verify=False if host.bmc.disable_certificate_verification else self.trust,
                auth=login,
                headers={"Accept": "application/json"},
                timeout=None,
                trust_env=False,
            ) as client:
                try:
                    return await _examine(_Redfish(client, endpoint.origin, self.timeout), host, login)
                except _Stop as stop:
                    if stop.result.verdict in ("refused", "no-answer"):
                        self.hopeless[endpoint.origin, login] = stop.result
                    return stop.result


class _Redfish:
    """One BMC. Nothing that it answers can lead a request, and with it the login, anywhere else."""

    def __init__(self, client: httpx2.AsyncClient, origin: str, timeout: float) -> None:
        self.client, self.origin, self.timeout = client, origin, timeout

    async def get(self, path: str) -> dict[str, Any]:
        try:
            async with asyncio.timeout(self.timeout):
                return await self._followed(path)
        except TimeoutError:
            raise _Stop("no-answer", f"{self.origin} did not answer within {self.timeout:g} s") from None
        except (httpx2.HTTPError, ssl.SSLError) as error:
            raise self._explained(error) from None
        except (httpx2.InvalidURL, ValueError, RecursionError):
            raise _Stop("error", f"{self.origin} answers, but not as a Redfish service") from None

    async def members(self, path: str) -> list[str]:
        paths: list[str] = []
        page: Any = path
        for _ in range(_MAX_INTERFACES):
            collection = await self.get(page)
            members = collection.get("Members")
            paths += [
                link for each in (members if isinstance(members, list) else ()) if (link := _link(each))
            ]
            if not isinstance(page := collection.get("Members@odata.nextLink"), str):
                break
        return paths

    async def _followed(self, path: str) -> dict[str, Any]:
        home = url = httpx2.URL(self.origin)
        for _ in range(4):  # Some BMCs redirect, to add or drop a final slash.
            url = url.join(path)
            if (url.scheme, url.netloc) != (home.scheme, home.netloc):
                elsewhere = f"{url.scheme}://{url.netloc.decode()}"
                raise _Stop("error", f"points to {elsewhere}, where the login is not sent; check the address")
            async with self.client.stream("GET", url) as response:
                if not response.has_redirect_location:
                    return await _body(response)
                path = response.headers["location"]
        raise _Stop("error", "redirects without end")

    def _explained(self, error: Exception) -> _Stop:
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLWantReadError):
                break
            cause = inner
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _Stop(
                "untrusted",
                f"its certificate is not trusted ({cause.verify_message}); give its CA with --ca-file, "
                "or set bmc.disableCertificateVerification",
            )
        if isinstance(cause, ssl.SSLError) and cause.reason:
            return _Stop("error", f"TLS failed ({cause.reason}); for plain HTTP, add +http to the scheme")
        return _Stop("no-answer", f"cannot reach {self.origin}: {_printable(cause) or type(error).__name__}")


async def _body(response: httpx2.Response) -> dict[str, Any]:
    status = response.status_code
    if status == 401:
        raise _Stop("refused", "the BMC refused the username or password")
    if status == 403:
        raise _Stop("refused", "the BMC refused the account; it may be locked, or lack a privilege")
    if status != 200:
        raise _Stop("error", f"{_printable(response.url.path)} answered HTTP {status}", status)
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > _MAX_BYTES:
            raise ValueError("too long")
    if not isinstance(body := json.loads(content), dict):
        raise ValueError("not an object")
    return body


async def _examine(bmc: _Redfish, host: Host, login: _Login | None) -> Result:
    if login is None:
        await bmc.get("/redfish/v1/")
        return Result("no-login", "answers, but there is no username and password to try")
    system = await _system(bmc, host.bmc.endpoint.system)
    power = _printable(system["PowerState"]) if system.get("PowerState") else None
    if host.boot_mac_address is None:
        return Result("ok", "no boot MAC address to look for", power)
    macs: list[str] = []
    try:
        link = _link(system.get("EthernetInterfaces"))
        for path in (await bmc.members(link))[:_MAX_INTERFACES] if link else ():
            interface = await bmc.get(path)
            for key in ("MACAddress", "PermanentMACAddress"):
                with suppress(ValueError):
                    macs.append(mac_address(str(interface.get(key))))
            if host.boot_mac_address in macs:
                return Result("ok", "", power)
    except _Stop as stop:
        if stop.status is None:
            raise
        return Result("unconfirmed", f"cannot list the interfaces: {stop.result.detail}", power)
    if not (macs := sorted(set(macs) - {"00:00:00:00:00:00"})):
        return Result("unconfirmed", "the BMC lists no MAC address; some do only while powered on", power)
    return Result("wrong-mac", f"has no {host.boot_mac_address}; the BMC lists {', '.join(macs)}", power)


async def _system(bmc: _Redfish, path: str) -> dict[str, Any]:
    if path:
        try:
            system = await bmc.get(path)
            if "PowerState" in system or "#ComputerSystem." in str(system.get("@odata.type")):
                return system
        except _Stop as stop:
            if stop.status != 404:
                raise
    systems = await bmc.members(_SYSTEMS)
    if not path and len(systems) == 1:
        return await bmc.get(systems[0])
    fault = f"has no system at {path}" if path else f"has {len(systems)} systems"
    choices = ", ".join(map(_printable, systems[:8]))
    raise _Stop("error", f"{fault}; end the address with one of {choices}" if systems else fault)


def _link(value: Any) -> str | None:
    link = value.get("@odata.id") if isinstance(value, dict) else None
    return link if isinstance(link, str) else None


def _printable(value: object) -> str:
    """A BMC's text, made safe for a terminal."""
    return re.sub(r"[^ -~]", "?", str(value))[:120]
