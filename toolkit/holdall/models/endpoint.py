"""Where a model's requests go, and with which key."""

import base64
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from holdall.errors import AuthError, InvalidInput
from holdall.models.streams import Transport

DEFAULT_TIMEOUT = 600
"""Seconds to wait for a server that sends nothing, as the OpenAI and Anthropic SDKs do."""

_CREDENTIAL_HEADER = r"auth|key|token|secret|cookie|password|signature"


@dataclass(frozen=True)
class Service:
    """A provider's own server, and the environment variables that its SDK documents."""

    default_url: str
    url_variable: str
    key_variables: tuple[str, ...]
    key_headers: tuple[str, ...] = ("authorization",)
    token_variable: str | None = None
    """The key variable that holds a token, which goes in `Authorization` alone."""
    fixed_headers: Mapping[str, str] = field(default_factory=dict)
    header_variables: Mapping[str, str] = field(default_factory=dict)
    """Headers, each with the variable that holds its value."""
    custom_headers_variable: str | None = None
    """A variable that holds lines of `Name: value`."""
    default_port: int | None = None
    """Where this is set, an address may be a bare `host` or `host:port`."""


class Endpoint:
    """One model's server. The environment is read, and a connection is made, only when they are first needed."""

    def __init__(
        self,
        service: Service,
        *,
        client: Any,
        base_url: str | None,
        api_key: str | None,
        headers: Mapping[str, str] | None,
        timeout: float | None,
    ) -> None:
        if client is not None and (base_url or api_key or headers or timeout):
            raise InvalidInput("A `client` has its own `base_url`, `api_key`, `headers` and `timeout`: set them there.")
        if timeout is not None and not timeout > 0:
            raise InvalidInput(f"`timeout` is a number of seconds above 0, not {timeout!r}.")
        self._service = service
        self._given_client = client
        self._given_url = base_url
        self._given_key = (api_key or "").strip()
        self._given_headers = {name.lower(): value for name, value in (headers or {}).items()}
        self._timeout = timeout or DEFAULT_TIMEOUT

        self._url: str | None = None
        self._client: Any = None
        self._transport: Transport | None = None
        self._process = os.getpid()
        self.secrets: tuple[str, ...] = ()
        """What must be kept out of error messages."""

    def __getstate__(self) -> dict[str, Any]:
        if self.has_client and not callable(self._given_client):
            raise InvalidInput("An SDK client cannot go to another process. Pass `client=` a function that makes one.")
        # The address goes along, so that a worker with another environment does not use another server.
        return {**vars(self), "_url": self.url, "_client": None, "_transport": None, "secrets": ()}

    @property
    def has_client(self) -> bool:
        return self._given_client is not None

    @property
    def url(self) -> str:
        if self._url is None:
            chosen = getattr(self._sdk_client(), "base_url", None) if self.has_client else self._given_url
            url = str(chosen or os.environ.get(self._service.url_variable, "")).strip()
            self._url = _with_scheme(url or self._service.default_url, self._service.default_port)
        return self._url

    @property
    def official(self) -> bool:
        """Whether this is the provider's own server."""
        origin = self._service.default_url.removesuffix("/v1")
        return f"{self.url}/".startswith(f"{origin}/")

    def transport(self, model_name: str, through_sdk: Callable[[Any], Transport]) -> Transport:
        if self._process != os.getpid():
            self._leave_parents_connections()
        if self._transport is None:
            if self.has_client:
                self._transport = through_sdk(self._sdk_client())
            else:
                self._transport = self._http_transport(model_name)
        return self._transport

    def _leave_parents_connections(self) -> None:
        """After a fork, two processes that read one socket would get each other's replies."""
        if self.has_client and not callable(self._given_client) and self._transport is not None:
            raise InvalidInput(
                "This SDK client was used before the process forked, so the parent shares its connections. "
                "Pass `client=` a function that makes one."
            )
        self._client = None
        self._transport = None
        self._process = os.getpid()

    def _sdk_client(self) -> Any:
        if self._client is None:
            client = self._given_client() if callable(self._given_client) else self._given_client
            kind = type(client).__name__
            if kind.startswith("Async"):
                raise InvalidInput(f"Pass the SDK's synchronous client, not {kind}; `arun` uses it too.")
            keys = (getattr(client, name, None) for name in ("api_key", "auth_token"))
            self.secrets = tuple(key for key in keys if isinstance(key, str))
            self._client = client
        return self._client

    def _http_transport(self, model_name: str) -> Transport:
        from holdall.models.http import HttpTransport

        if not self.url.lower().startswith(("http://", "https://")):
            raise InvalidInput(f"The address for {model_name} must start with http:// or https://.")
        url, login = _split_login(self.url)
        headers = {
            **self._key_headers(model_name),
            **self._environment_headers(),
            **login,
            **self._given_headers,
        }
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value)):
                raise InvalidInput(f"The header {name!r} for {model_name} has a line break or an odd character.")

        credentials = [value for name, value in headers.items() if re.search(_CREDENTIAL_HEADER, name)]
        if not credentials and self.official and url.startswith("https:"):
            raise AuthError(f"Set {self._service.key_variables[0]} to use {model_name}.")
        if not credentials:
            headers |= _keyed(self._service.key_headers, "none")  # some servers take any key, but insist on one
        self.secrets = tuple(value.rpartition(" ")[2] for value in credentials)
        return HttpTransport(url, self._service.fixed_headers, headers, self._timeout)

    @property
    def _gets_environments_key(self) -> bool:
        """The key in the environment is for the address in the environment, or for the provider's own."""
        return not self._given_url or self.official

    def _key_headers(self, model_name: str) -> dict[str, str]:
        service = self._service
        key = self._given_key
        names = service.key_headers
        if not key and self._gets_environments_key:
            for variable in service.key_variables:
                key = os.environ.get(variable, "").strip()
                if key:
                    names = ("authorization",) if variable == service.token_variable else names
                    break
        if not key:
            return {}
        if not re.fullmatch(r"[!-~]+", key):
            raise AuthError(f"The API key for {model_name} has a space or an odd character in it; copy it again.")
        return _keyed(names, key)

    def _environment_headers(self) -> dict[str, str]:
        service = self._service
        headers = {name: os.environ.get(variable, "") for name, variable in service.header_variables.items()}
        for line in os.environ.get(service.custom_headers_variable or "", "").splitlines():
            name, _, value = line.partition(":")
            name = name.strip().lower()
            if self._gets_environments_key or not re.search(_CREDENTIAL_HEADER, name):
                headers[name] = value
        return {name: value.strip() for name, value in headers.items() if value.strip()}


def _keyed(header_names: tuple[str, ...], key: str) -> dict[str, str]:
    return {name: f"Bearer {key}" if name == "authorization" else key for name in header_names}


def _with_scheme(address: str, default_port: int | None) -> str:
    """`OLLAMA_HOST` is often just `0.0.0.0`, `:8080` or `host:8080`."""
    if "://" in address or default_port is None:
        return address
    host, slash, path = address.partition("/")
    if host.startswith(":"):
        host = f"127.0.0.1{host}"
    if not re.search(r":\d+$", host):
        host = f"{host}:{default_port}"
    return f"http://{host}{slash}{path}"


def _split_login(url: str) -> tuple[str, dict[str, str]]:
    """Move `user:password@` into a header, since httpx writes each request's URL to the log."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if not login:
        return url, {}
    name, _, password = login.partition(":")
    encoded = base64.b64encode(f"{unquote(name)}:{unquote(password)}".encode()).decode()
    return parts._replace(netloc=host).geturl(), {"authorization": f"Basic {encoded}"}
