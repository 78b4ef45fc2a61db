"""The settings of an outside login provider."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from metalfleet.base.model import Model, Problem
from metalfleet.components.common.certificates import is_rsa_key
from metalfleet.components.common.fields import (
    Computable,
    ComputableUrl,
    DnsName,
    HttpsUrl,
    Pem,
    Port,
    Secret,
    Values,
    matching,
    readable,
    reserved,
)

_PRINCIPAL = r"(local|github_(user|org|team)(?=://\d+$)|(?!github_)[a-z]+_(user|group))://\S(.*\S)?"
_EXAMPLE = "a principal, such as openldap_group://cn=ops,dc=example,dc=com; GitHub's take the numeric id"
USERNAME = r"[-.@+\w]+"
Principal = Annotated[str, matching(_PRINCIPAL, _EXAMPLE, limit=1024)]
Subject = Annotated[str, matching(f"{USERNAME}|{_PRINCIPAL}", f"a username or {_EXAMPLE}", limit=1024)]
Text = Annotated[str, Field(min_length=1)]


class _Provider(Model):
    enabled: bool = True
    """False turns it off and keeps its settings, users and bindings."""
    access_mode: Literal["required", "restricted", "unrestricted"] = "restricted"
    """Who may log in: `allowedPrincipalIds` alone, those and members of clusters and projects, or anybody."""
    allowed_principal_ids: tuple[Principal, ...] = ()
    extra: Values = Field(default_factory=dict)
    """Further fields of the AuthConfig."""

    def problems(self) -> Iterator[Problem]:
        own = {
            field.alias or name: "use the setting of that name"
            for name, field in type(self).model_fields.items()
        }
        fixed = dict.fromkeys(("apiVersion", "kind", "metadata", "type"), "Rancher owns it")
        yield from reserved("extra", self.extra, own | fixed)


class OidcArgs(_Provider):
    provider: Literal["genericoidc", "keycloakoidc"]
    issuer: ComputableUrl[HttpsUrl]
    client_id: Computable[Text]
    client_secret: Secret
    scope: Text = "openid profile email"
    groups_claim: Text | None = None
    certificate: Pem | None = None


class SamlArgs(_Provider):
    provider: Literal["adfs", "keycloak", "okta", "ping", "shibboleth"]
    idp_metadata_content: Text
    sp_cert: Pem
    sp_key: Secret
    uid_field: Text
    user_name_field: Text
    display_name_field: Text
    groups_field: Text
    entity_id: Text | None = None
    """Rancher's name at the provider. By default, `https://<hostname>/v1-saml/<provider>/saml/metadata`."""

    def problems(self) -> Iterator[Problem]:
        """Rancher only logs these, and shows the provider as enabled. See its saml_client.go."""
        yield from super().problems()
        if self.enabled and "<" not in self.idp_metadata_content:
            yield Problem("idpMetadataContent", "must be the provider's XML itself, not a URL or a path")
        if self.enabled and (key := readable(self.sp_key)) and not is_rsa_key(key):
            yield Problem(
                "spKey",
                "must be an RSA key in PEM text, with no passphrase; make it and `spCert` with "
                "`openssl req -x509 -newkey rsa:2048 -nodes`",
            )


class EntraArgs(_Provider):
    """Microsoft Entra ID, which Rancher knows by its former name."""

    provider: Literal["azuread"]
    tenant_id: Computable[Annotated[str, matching(r"[-.\w]+", "a tenant's id or domain")]]
    application_id: Computable[Text]
    application_secret: Secret
    endpoint: HttpsUrl = "https://login.microsoftonline.com/"
    graph_endpoint: HttpsUrl = "https://graph.microsoft.com"
    """Both differ in a national cloud."""
    group_membership_filter: Text | None = None
    """An OData filter on the groups that Rancher reads for a user."""


class GithubArgs(_Provider):
    provider: Literal["github"]
    client_id: Computable[Text]
    client_secret: Secret
    hostname: DnsName = "github.com"


class _Directory(_Provider):
    servers: Annotated[
        tuple[
            Computable[
                Annotated[str, matching(r"[-.\w]+|[:a-fA-F\d]+", "a host; leave out the scheme and the port")]
            ],
            ...,
        ],
        Field(min_length=1),
    ]
    encryption: Literal["tls", "starttls", "none"] = "tls"
    port: Port | None = None
    """By default 636 with `tls`, else 389."""
    certificate: Pem | None = None
    """The CA of the servers."""
    service_account_password: Secret
    user_search_base: Text
    group_search_base: Text | None = None
    nested_group_membership_enabled: bool = False


class LdapArgs(_Directory):
    provider: Literal["openldap", "freeipa"]
    service_account_distinguished_name: Text


class ActiveDirectoryArgs(_Directory):
    provider: Literal["activedirectory"]
    service_account_username: Text
    default_login_domain: Text | None = None


LoginArgs = Annotated[
    OidcArgs | SamlArgs | EntraArgs | GithubArgs | LdapArgs | ActiveDirectoryArgs,
    Field(discriminator="provider"),
]
