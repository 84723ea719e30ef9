"""Chooses a server's endpoint, makes sure of the server, and logs in."""

import asyncio
import dataclasses
from typing import Any

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from lexci.config.opcua import OpcUa
from lexci.core.errors import DataError
from lexci.core.text import printable
from lexci.targets.signals.opcua import credentials

# The best first. The two that are left out rest on SHA-1, and the standard has withdrawn them.
_POLICIES = (
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
    security_policies.SecurityPolicyBasic256Sha256,
)
_NO_POLICY = security_policies.SecurityPolicyNone.URI
# Those are still better for a password than none.
_TOKEN_POLICIES = [
    *(policy.URI for policy in _POLICIES),
    security_policies.SecurityPolicyBasic256.URI,
    security_policies.SecurityPolicyBasic128Rsa15.URI,
    _NO_POLICY,
]
TRUST_LEXCI = "add lexci's certificate to those that the server trusts"
_Mode = ua.MessageSecurityMode
_MODES = {"encrypt": _Mode.SignAndEncrypt, "sign": _Mode.Sign}
_WAYS_IN = {
    ua.UserTokenType.Anonymous: "anonymous clients",
    ua.UserTokenType.UserName: "user",
    ua.UserTokenType.Certificate: "user_certificate",
}


class GuardedClient(Client):
    """It gives a password only to the server that the config names, and only encrypted.

    It has none of the library's tasks that watch and mend a connection.
    """

    security_policy: Any

    def __init__(self, section: OpcUa, timeout: float) -> None:
        super().__init__(section.address, timeout)
        self._section, self._server = section, f"the OPC UA server {section.address}"
        self.name = self.description = "lexci"
        self.application_uri = self.product_uri = "urn:lexci"

    async def log_in(self, greeting_seconds: float) -> None:
        """A server that is frozen shows in the greeting. What follows may take a PLC longer."""
        section, trusted = self._section, credentials.trusted_fingerprint(self._section)
        password = credentials.password(section) if section.user else None
        own = credentials.key_pair(section, "certificate", "key") if section.key else None
        if section.user_key:
            pair = credentials.key_pair(section, "user_certificate", "user_key")
            self.user_certificate, self.user_private_key = pair
        await self._open_channel(greeting_seconds)
        endpoint = self._choose(await self.get_endpoints())
        shown = self._verified(endpoint, trusted) if own or password else None
        if own:
            await self.close_secure_channel()
            self.disconnect_socket()
            await asyncio.sleep(0)  # or the library takes that socket's end for the next one's
            policy = next(p for p in _POLICIES if endpoint.SecurityPolicyUri == p.URI)
            self.application_uri = credentials.application_uri(own.certificate)
            self.security_policy = policy(shown, *own, endpoint.SecurityMode)
            self.uaclient.set_security(self.security_policy)
            try:
                await self._open_channel(greeting_seconds)
            except (AssertionError, ConnectionError):  # how the library shows a refusal here
                raise DataError(f"{self._server} refuses a secure channel; {TRUST_LEXCI}") from None
        await self.create_session()
        if shown:  # without security, the library would encrypt for whoever has answered last
            self.security_policy.peer_certificate = uacrypto.der_from_x509(shown)
        await self.activate_session(section.user, password, self.user_certificate)

    def server_policy(self, token_type: ua.UserTokenType) -> ua.UserTokenPolicy:
        """The library asks this just before it packs the user's token."""
        channel = self.security_policy
        offered = [
            dataclasses.replace(policy, SecurityPolicyUri=policy.SecurityPolicyUri or channel.URI)
            for policy in self._policy_ids or ()
            if policy.TokenType == token_type
        ]
        usable = [p for uri in _TOKEN_POLICIES for p in offered if p.SecurityPolicyUri == uri]
        if not usable:
            taken = {_WAYS_IN.get(p.TokenType, "other tokens") for p in self._policy_ids or ()}
            problem = f"does not take {_WAYS_IN[token_type]}, only {' and '.join(sorted(taken))}"
            raise DataError(f"{self._server} {problem}")
        is_plain = usable[0].SecurityPolicyUri == _NO_POLICY and channel.Mode != _MODES["encrypt"]
        if token_type == ua.UserTokenType.UserName and is_plain and not self._section.trust_network:
            raise DataError(
                f"{self._server} asks for the password unencrypted, so lexci has not sent it; "
                "encrypt the connection with certificate and key, or set trust_network: true"
            )
        return usable[0]

    async def _open_channel(self, greeting_seconds: float) -> None:
        async with asyncio.timeout(greeting_seconds):
            await self.connect_socket()
            await self.send_hello()
        await self.open_secure_channel()

    def _choose(self, endpoints: list[ua.EndpointDescription]) -> ua.EndpointDescription:
        """Its own address is never used: lexci connects only to the config's."""
        section = self._section
        wanted = [(_MODES[section.mode], policy.URI) for policy in _POLICIES]
        offered = {(e.SecurityMode, e.SecurityPolicyUri): e for e in endpoints}
        for security in wanted if section.certificate else [(_Mode.None_, _NO_POLICY)]:
            if security in offered:
                return offered[security]
        names = (f"{str(uri).rpartition('#')[2]} ({mode.name.strip('_')})" for mode, uri in offered)
        problem = "takes no connection without security; give certificate and key"
        if section.certificate:
            problem = f"has no endpoint for mode: {section.mode} with a policy that is still safe"
        raise DataError(f"{self._server} {problem}. It offers {printable(', '.join(names))}")

    def _verified(
        self, endpoint: ua.EndpointDescription, trusted: str | None
    ) -> x509.Certificate | None:
        shown: x509.Certificate | None = uacrypto.x509_from_der(endpoint.ServerCertificate)
        if trusted is None and self._section.trust_network:
            return shown
        if shown is None:
            advice = "give it one" if trusted else "give it one, or set trust_network: true"
            raise DataError(f"{self._server} has no certificate to prove who it is; {advice}")
        if (found := credentials.fingerprint(shown)) != trusted:
            problem = "has another certificate than the config names" if trusted else "is not known"
            raise DataError(
                f"{self._server} {problem}. If {printable(shown.subject.rfc4514_string(), 100)} "
                f"is your server, and this is its SHA-256, set server_fingerprint: {found}"
            )
        return shown
