"""An outside login provider, as a patch to the AuthConfig that Rancher has for it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pulumi

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.rancher.content.login_args import (
    ActiveDirectoryArgs,
    EntraArgs,
    GithubArgs,
    LdapArgs,
    LoginArgs,
    OidcArgs,
    SamlArgs,
)
from metalfleet.components.rancher.kinds import AUTH_CONFIG, CLEANUP, GLOBAL_DATA, LOCAL
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import SECRET, Object, annotation, dig, merge

_LOCK = "user-locked"
"""Without it, Rancher deletes a disabled provider's users, tokens and bindings."""
_ORIGIN = "metalfleet.io/login"
_SECRET_FIELDS = ("clientSecret", "spKey", "serviceAccountPassword", "applicationSecret")
_SPELLINGS = {"entityId": "entityID"}
_MICROSOFT_GRAPH = "auth.cattle.io/azuread-endpoint-migrated"
"""Annotation. Without it, Rancher 2.12 asks the Azure AD Graph, which Microsoft has shut."""

# Rancher's own API fills these in, but the Kubernetes API does not.
_DIRECTORY = {"connectionTimeout": 5000, "groupMemberMappingAttribute": "member"}
_LDAP = {
    "userObjectClass": "inetOrgPerson",
    "userLoginAttribute": "uid",
    "userNameAttribute": "cn",
    "userSearchAttribute": "uid|sn|givenName",
    "userMemberAttribute": "memberOf",
    "groupObjectClass": "groupOfNames",
    "groupNameAttribute": "cn",
    "groupSearchAttribute": "cn",
    "groupDNAttribute": "entryDN",
    "groupMemberUserAttribute": "entryDN",
}
_ACTIVE_DIRECTORY = {
    "userObjectClass": "person",
    "userLoginAttribute": "sAMAccountName",
    "userNameAttribute": "name",
    "userSearchAttribute": "sAMAccountName|sn|givenName",
    "userEnabledAttribute": "userAccountControl",
    "userDisabledBitMask": 2,
    "groupObjectClass": "group",
    "groupNameAttribute": "name",
    "groupSearchAttribute": "sAMAccountName",
    "groupDNAttribute": "distinguishedName",
    "groupMemberUserAttribute": "distinguishedName",
}


def _derived(login: LoginArgs, url: pulumi.Output[str]) -> dict[str, Any]:
    match login:
        case OidcArgs():
            return {"rancherUrl": url.apply(lambda known: f"{known}/verify-auth")}
        case SamlArgs():
            return {"rancherApiHost": url}
        case EntraArgs():
            tenant = f"{login.endpoint.rstrip('/')}/{login.tenant_id}/oauth2/v2.0"
            return {
                "rancherUrl": url.apply(lambda known: f"{known}/verify-auth-azure"),
                "authEndpoint": f"{tenant}/authorize",
                "tokenEndpoint": f"{tenant}/token",
            }
        case GithubArgs():
            return {"tls": True}
        case LdapArgs() | ActiveDirectoryArgs():
            tls = login.encryption == "tls"
            transport = {"tls": tls, "starttls": login.encryption == "starttls", "port": 636 if tls else 389}
            return {
                **_DIRECTORY,
                **(_LDAP if isinstance(login, LdapArgs) else _ACTIVE_DIRECTORY),
                **transport,
            }


def login_objects(login: LoginArgs, url: pulumi.Output[str]) -> tuple[Object, Object]:
    """The provider's Secret, and the patch that refers to it."""
    fields = {
        _SPELLINGS.get(key, key): value
        for key, value in login.to_dict().items()
        if key not in ("provider", "encryption", "extra")
    }
    field = next(key for key in _SECRET_FIELDS if key in fields)
    name = f"metalfleet-{login.provider}"
    secret = SECRET.new(name, GLOBAL_DATA, stringData={field.lower(): fields[field]})
    fields = {**_derived(login, url), **fields, field: f"{GLOBAL_DATA}:{name}"}
    annotations = {CLEANUP: _LOCK} | ({_MICROSOFT_GRAPH: "true"} if isinstance(login, EntraArgs) else {})
    return secret, merge(AUTH_CONFIG.new(login.provider, annotations=annotations, **fields), login.extra)


_UNTRIED = Rule(Level.NOTICE, "is used for the next login, and is not tried before; local login stays")


class LoginSecretLifecycle(SetLifecycle):
    rules = {SECRET.kind: {"data.*": _UNTRIED, DELETED: HARMLESS}}

    def keeps(self, live: Object) -> bool:
        """A provider that was adopted stays on, and goes on reading this."""
        provider = self.api.get(AUTH_CONFIG.ref(live["metadata"]["name"].removeprefix("metalfleet-")))
        return bool(annotation(provider, _ORIGIN) == "adopted")


class LoginLifecycle(SetLifecycle):
    """Removal takes out `enabled` and the lock in one write, which Rancher reads as never having been on."""

    rules = {
        AUTH_CONFIG.kind: {
            f"enabled accessMode allowedPrincipalIds.* metadata.annotations.{CLEANUP} {DELETED}": ASSESSED,
            "clientId clientSecret certificate rancherUrl rancherApiHost idpMetadataContent spCert spKey servers.* "
            "port tls starttls serviceAccount* defaultLoginDomain userNameField displayNameField entityID "
            "applicationId applicationSecret endpoint graphEndpoint authEndpoint tokenEndpoint "
            f"metadata.annotations.{_MICROSOFT_GRAPH}": _UNTRIED,
            "issuer hostname scope uidField groupsClaim groupsField userSearchBase groupSearchBase "
            "nestedGroupMembershipEnabled tenantId groupMembershipFilter": Rule(
                Level.DISRUPTIVE,
                "changes who people are to Rancher, or their groups, so some may lose access",
            ),
        }
    }
    awaited = ()

    def first_edits(self, new: Object, live: Object | None) -> Iterable[str]:
        """Nobody depends on a provider that is off."""
        return super().first_edits(new, live) if dig(live, "enabled") else ()

    def desired(self, obj: Object, live: Object | None) -> Object:
        origin = annotation(live, _ORIGIN) or ("adopted" if live and live.get("enabled") else "declared")
        return merge(obj, {"metadata": {"annotations": {_ORIGIN: origin}}})

    def keeps(self, live: Object) -> bool:
        return bool(annotation(live, _ORIGIN) == "adopted")

    def _stays_on(self, live: Object) -> bool:
        """Also when another of the stack's components has taken it over."""
        return self.keeps(live) or len(self.owner.patchers(live)) > 1

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        for ref, live in (item for change in changes for item in change.live.items()):
            if not self._stays_on(live):
                # Saving the provider in Rancher's UI shares its fields, and they would then outlive ours.
                self.api.patch(ref, {"enabled": False, "metadata": {"annotations": {CLEANUP: _LOCK}}})

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        declared = {obj["metadata"]["name"] for member in change.members for obj in member.old + member.new}
        for member in change.members:
            old, new, live = member.of(AUTH_CONFIG)
            if new and old is None and self.online:
                yield from self._rivals(member.key, new, live, declared)
            if old is None or not old.get("enabled", True) or (new is None and live and self._stays_on(live)):
                continue
            if new is None or not new["enabled"]:
                effect = (
                    "nobody can log in through it; its users and bindings are kept, and local login works"
                )
                yield Consequence(Level.DISRUPTIVE, effect, member.key)
            elif _narrows(old, new):
                yield Consequence(Level.DISRUPTIVE, "whoever is no longer allowed cannot log in", member.key)

    def _rivals(
        self, subject: str, new: Object, live: Object | None, declared: set[str]
    ) -> Iterator[Consequence]:
        if live and live.get("enabled") and not (self.settings.adopt or self.owner.patchers(live)):
            yield refusal(subject, "is set up already; set `adopt: true` to manage it")
        for other in self.api.list(AUTH_CONFIG) if new["enabled"] else ():
            name = other["metadata"]["name"]
            stays = name not in declared or self.keeps(other)
            if other.get("enabled") and stays and name not in (LOCAL, new["metadata"]["name"]):
                yield refusal(subject, f"Rancher has {name} on, and takes one provider; turn that off first")


def _narrows(old: Object, new: Object) -> bool:
    modes = ("required", "restricted", "unrestricted")
    was, now = (modes.index(each.get("accessMode", modes[0])) for each in (old, new))
    dropped = {*old.get("allowedPrincipalIds", ())} - {*new["allowedPrincipalIds"]}
    return now < was or (bool(dropped) and new["accessMode"] != "unrestricted")
