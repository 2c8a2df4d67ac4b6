"""Keeping credentials out of the agent's reach, and out of names and messages."""

import os
import re
from collections.abc import Iterator, Mapping

_DATA = "{json,yaml,yml,toml,ini,cfg,conf,txt,xml,csv,properties}"

# fmt: off
CREDENTIAL_FILES = (
    # Environment files, and files that are named for what they hold
    ".env*", "*.env", ".dev.vars*", ".flaskenv", ".secret", ".secrets*", "*.secret", "*.secrets",
    f"secret.{_DATA}", f"secrets.{_DATA}", f"secrets.*.{_DATA}", f"*[._-]secret.{_DATA}", f"*[._-]secrets.{_DATA}",
    f"secrets/*.{_DATA}", f"credentials.{_DATA}", f"*[._-]credentials.{_DATA}", ".credentials*",
    "{secrets,credentials}.{sh,ps1,tf,nix}", "secrets.h", f"{{api_key,api-key,apikey,private_key,private-key}}.{_DATA}",
    "{token,access_token,password}.txt", "{key,keyfile}.json", "creds.json", "*[_-]creds*.json",
    ".{api,openai,anthropic}[_-]key", "env.{production,prod,staging,local}", "local_settings.py", "vault.{yml,yaml}",
    "secrets/*{password,token,key}", f"{{passwords,api_keys,api-keys,apikeys}}.{_DATA}", "cookies.txt",
    "credentials/?*.{json,yaml,yml,csv}", "*.credentials", ".token", ".password",
    # Source code often has folders with these names
    "file:{credentials,secret,secrets,token,password,passwords,api_key,api-key,apikey}",
    "file:*[_-]credentials",
    # Private keys and key stores
    ".ssh", ".gnupg", ".password-store", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key",
    "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.keytab", "*.kdbx", "*.ovpn",
    "*.keychain", "*.keychain-db", ".local/share/keyrings", "keystore.properties", "key.properties",
    "deploy_key", "sops/age/keys.txt", "wg[0-9].conf", "secring.gpg", "private.asc", "*.key.txt", "wallet.dat",
    # Browsers' saved logins
    "Login Data", "key4.db", "logins.json", "storageState.json", ".auth/*.json",
    # Clouds and infrastructure
    ".aws", ".azure", ".oci", ".kube", "kubeconfig", f"kubeconfig.{_DATA}", "*.kubeconfig", ".config/gcloud",
    ".boto", ".s3cfg", ".passwd-s3fs", "rclone.conf", ".databrickscfg", ".config/doctl", ".fly/config.yml",
    "*service-account*.json", "*service_account*.json", "*serviceaccount*.json", "*firebase-adminsdk*.json",
    "client_secret*.json", "token.json", "token.pickle", "*accessKeys.csv", "*.publishsettings",
    "{gcp,gcs,sa}[_-]key.json", "credentials.db", ".wrangler/config", "rootkey.csv", "k3s.yaml",
    ".snowflake/*.toml", ".snowsql/config", ".modal.toml", ".mc/config.json", ".smbcredentials",
    "adc.json", "kubernetes/admin.conf", ".config/{ngrok,op,stripe,anthropic}",
    f"*-{'[0-9]' * 6}-{'[0-9a-f]' * 12}.json",  # Google Cloud names a key after its project and its own id.
    "*.tfstate*", "*.tfvars", "*.tfvars.json", ".terraformrc", "credentials.tfrc.json",
    ".vault-token", ".vault_pass*", ".vault-pass*", ".docker/config.json", ".dockercfg", ".dockerconfigjson",
    # Version control and package registries
    ".git", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/hub", ".netrc*", "_netrc",
    "pip.conf", ".hgrc", ".condarc",
    ".npmrc", ".yarnrc.yml", ".pypirc", ".gem/credentials", ".cargo/credentials", ".bundle/config",
    ".m2/settings.xml", ".gradle/gradle.properties", "auth.json", ".config/pypoetry/auth.toml", ".sentryclirc",
    # Databases and applications
    ".pgpass", "pgpass.conf", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".htpasswd", ".dbt/profiles.yml",
    "wp-config.php", "local.settings.json", "sftp-config.json", ".vscode/sftp.json",
    ".bash_history", ".zsh_history", ".psql_history", ".mysql_history", ".python_history", "fish_history",
    ".authinfo", ".msmtprc", ".htdigest", "config/database.yml", "appsettings.*.json", "nuget.config",
    # Agents' settings, which hold the keys of servers and models
    "holdall.toml", ".mcp.json", "mcp.json", "mcp_config.json", "claude_desktop_config.json", ".claude.json",
    ".claude/settings.local.json", ".codex/config.toml", ".gemini/settings.json", "oauth_creds.json",
    ".aider.conf.yml", "huggingface/token", ".huggingface", "kaggle.json",
    "huggingface/stored_tokens", ".config/github-copilot", ".continue/config.*", "opencode.{json,jsonc}",
)
# fmt: on

_COPY_MARK = re.compile(
    r"""
      (?:~ | \.(?:bak|backup|old|orig|save|swp)\d*)$                 # secrets.yaml.bak
    | (?:\ ?\(\d+\) | \ (?:-\ )?copy(?:\ \d+)?)(?=(?:\.\w+)?$)    # credentials (1).json, secrets copy.yaml
    """,
    re.VERBOSE | re.IGNORECASE,
)

_USER_AND_PASSWORD = r"(?<=://)(?:[^/:@\s]*:(?!:|\d+/)[^\s]*|[^/\s]+)@"  # A password may hold a slash or an @.
_QUERY = r"\?[\w-]+=[^\s'\"]*"
_IN_URL = re.compile(f"{_USER_AND_PASSWORD}|{_QUERY}")
_SECRET_NAME = re.compile("key|secret|token|pass|credential|connection_string|auth|cookie", re.IGNORECASE)


def original_path(path: str) -> str:
    """The path that a backup or a copy was made from, going by its name."""
    mark = _COPY_MARK.search(path, path.rfind("/") + 1)
    return path[: mark.start()] + path[mark.end() :] if mark else path


def bare(text: str) -> str:
    """`text` without the user, password and query of any URL in it."""
    return _IN_URL.sub("", text)


def scrub(text: str, options: Mapping[str, object]) -> str:
    """What a library said, without the credentials that it was given or found in the environment."""
    secrets = _secrets({**storage_environment(), **options})
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return bare(text)


def storage_environment() -> dict[str, str]:
    """The environment variables from which storage libraries take their settings."""
    return {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "AZURE_", "FSSPEC_"))}


def _secrets(value: object, is_secret: bool = False) -> Iterator[str]:
    """Every text under a key that is named like a secret."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _secrets(inner, is_secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets(inner, is_secret)
    elif is_secret and isinstance(value, str) and value:
        yield value
        yield repr(value)[1:-1]  # As a message quotes it, with line breaks escaped.
