"""Masking the secrets that their format, or the label before them, gives away."""

import re
from collections.abc import Callable
from functools import cache, partial
from urllib.parse import unquote_plus

MASK = "[secret removed]"

_KEY_FORMATS = "|".join(
    (
        r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
        r"sk-(?=[\w-]{0,200}[A-Z0-9]\w{11})(?=[\w-]{0,200}\d)[\w-]{20,}",  # OpenAI, Anthropic and many others
        r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
        r"(?:xox[abeprs]|xapp)-\d[\w-]{10,}",  # Slack
        r"hooks\.slack\.com/services/[\w/]{20,}|discord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}",
        r"AIza[\w-]{35}|ya29\.[\w-]{30,}|GOCSPX-[\w-]{20,}",  # Google
        r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",  # Stripe
        r"(?:hf_|npm_|gsk_|xai-|pplx-|dop_v1_|shpat_)[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}",
        r"(?:dckr_pat_|lin_api_|lsv2_[ps][tk]_|sbp_|ntn_|r8_|glsa_|hvs\.|nvapi-|tvly-|PMAK-)(?=[\w-]{0,30}\d)[\w-]{26,}",
        r"AGE-SECRET-KEY-1[A-Z0-9]{50,}|ATATT3[\w=-]{50,}|dapi[\da-f]{32}",  # age, Atlassian, Databricks
        r"SG\.[\w-]{20,}\.[\w-]{20,}",  # SendGrid
        r"(?:bot)?\d{8,10}:AA[\w-]{33}",  # Telegram
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",  # JSON Web Token
    )
)
_KEY = rf"(?<![A-Za-z0-9])(?<![A-Za-z0-9][_-](?=eyJ))({_KEY_FORMATS})"

_PEM = r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM_TO_ITS_END = rf"(?:(?!-----)[\s\S]){{40,}}+-----END {_PEM}"
_PEM_CUT_SHORT = r"(?:(?:\s|\\n)+[A-Za-z0-9+/=]{20,})+"
_PRIVATE_KEY = rf"(-----BEGIN {_PEM}(?:{_PEM_TO_ITS_END}|{_PEM_CUT_SHORT}))"

# A number and then a path is a port, as in https://example.com:8080/a@b. JSON may escape the slashes.
_URL_PASSWORD = r":\\?/\\?/[^\s:/@\[]{0,200}:(?!\d{1,5}\\?[/?#,])((?:(?!://)[^\s\"']){1,200})@"
# Databases and brokers have no @ in their paths, so there a password may also start like a port, or hold a quote.
_SERVICE = r"(?:amqp|redis|postgres|mysql|mariadb|mssql|mongodb)[\w+]{0,20}"
_SERVICE_PASSWORD = _SERVICE + r"://[^\s:/@]{0,200}:(\d+/[^\s\"'?]{1,200}|(?!\d+\b)[^\s@]{1,100}(?: [^\s@]{1,100})?)@"
_URL_PASSWORD_AFTER_EMAIL = r"://[^\s:/\[]{0,200}:([^\s/\"]{1,200})@"
_URL_USER = r"://([\w-]{16,200})@"
_MYSQL_DSN = r"\w:([^\s:]{1,200})@(?:tcp|unix)\("
_ORACLE_DSN = r"(?:jdbc:oracle:\w+:|sqlplus )\w+/(\S{1,200})@"
_LOGIN_AT_PORT = r"(?<![^\s\"'=(])\w{1,60}[:/]([^\s:/@]{1,200})@(?://)?[\w.-]{1,200}:\d{2,5}\b"
"""A connection string with no scheme, as in scott/tiger@db:1521/orcl."""
_LOGIN_PAIR = r"auth[\"']?(?:=|: )\([\"'][^\"']{0,200}[\"'], ?[\"']([^\"']{1,200})[\"']\)"
_BAD_PORT = r"Port could not be cast to integer value as '([^'\n]{1,200})'"
"""urllib takes the start of a password for the port, if a # or / in it was not escaped."""
_CURL_USER = r"\bcurl\b[^\n|;&]{0,300}?[ '](?:-u|--user)(?:[ =]|', ')[\"']?[^\s:]{1,200}:([^\s\"']+)"
_THEN = r"(?: |', ')"
"""What parts the words of a command, in a shell or in a Python list."""
_OPTIONS_BY_COMMAND = {
    "mysql|mysqldump|mysqladmin|mariadb": "-p",
    f"sshpass|mongo(?:sh|dump|restore)?|(?:docker|podman|az){_THEN}login": f"-p{_THEN}",
    "redis-cli": f"-a{_THEN}",
    "sqlcmd|bcp": f"-P{_THEN}",
}
_COMMAND_OPTIONS = [
    rf"\b(?:{command})\b[^\n|;&]{{0,300}}?[ ']{option}(?!', )[\"']?([^\s\"']+)"
    for command, option in _OPTIONS_BY_COMMAND.items()
]
_SQL_PASSWORD = r"(?:IDENTIFIED BY|PASSWORD|with password) '([^'\n]{1,200})'"

_PASSWORD_ABROAD = "[Pp]asswort|[Kk]ennwort|[Cc]ontraseña|[Mm]ot de passe|[Ss]enha|[Пп]ароль|密码|パスワード|비밀번호"
_PASSWORD = rf"(?:(?i:pass(?:word|wd|phrase)|(?<![a-z])pwd?|[_.-]pass)|{_PASSWORD_ABROAD})"
_KEY_LABEL = r"(?i:(?:api|access|account|secret|private|subscription)[_ -]?key|(?:client|app|api|jwt)[_ -]?secret)"
_TOKEN_LABEL = r"(?i:(?:api|access|auth|refresh|bearer|security|session|bot|private)[_-]?token)"
_CERTAIN_LABEL = rf"(?:{_PASSWORD}|{_KEY_LABEL}|{_TOKEN_LABEL}|_TOKEN|_SECRET)"
"""What follows one of these is a secret, unless it is clearly something else."""
_CURSORS = "next|page|forward|backward|starting|continuation|sync|change|lock|client|request|idempotency"
"""Tokens that mark a place in a list, or name a request. They open nothing."""
_NO_CURSOR = "".join(f"(?<!{kind})(?<!{kind}[_-])" for kind in _CURSORS.split("|"))
_DOUBTFUL_LABEL = rf"(?i:(?=token){_NO_CURSOR}token|(?<!\d:)secret|credential)"
"""These words have other meanings too, so what follows must also look like a key. An AWS ARN only names a secret."""

_SEPARATOR = r"\\?[\"'`*\]]{0,2} {0,20}(?:=>|:=|[:=：])\*{0,2} {0,20}(?:b?\\?[\"'`])?"
_VALUE = r"((?:(?!&\w{1,40}=)[^\s\"'`,;<>\\])+(?<![.:)\]}]))"
"""Up to a space, a quote or a query's next parameter, less the punctuation that ends a sentence."""
_NUMBER = r"(?:\d{1,6}|\d+\.\d+)\.?(?![^\s,;)`])"
_TOKEN_COUNT = rf"_TOKEN={_NUMBER}"
"""A model's token, as in MAX_TOKEN=4096 or COST_PER_TOKEN=0.002."""
_ARGUMENT = r"(?:[A-Za-z]*[_.][A-Za-z_.]+[,)]|b[\"'])"
"""Code, as in connect(api_key=config.key)."""
_ASSIGNED = rf"(?!{_TOKEN_COUNT}){_CERTAIN_LABEL}=(?![=\"'{{]|{_ARGUMENT}){_VALUE}"
_OPTION = rf"(?<![\w-])--?(?:[a-z]+-){{0,3}}(?:pass|{_CERTAIN_LABEL}){_THEN}(?!-)[\"']?{_VALUE}"
_IN_SENTENCE = rf"{_PASSWORD} (?:is|was|ist|es|est) [\"'`]?{_VALUE}"
_AFTER_SPACE = rf"(?:{_CERTAIN_LABEL}|{_DOUBTFUL_LABEL}) (?:is )?(\w[\w+/=-]*+)(?![.:@]\w)"
_IN_TAG = rf"{_CERTAIN_LABEL}>([^<>\s]{{1,500}})</"
_QUOTED = rf"{_CERTAIN_LABEL}(?:\\?[\"']: ?| ?=>? ?|: )b?\\?(?:\"([^\"\\\n]{{1,500}})\\?\"|'([^'\n]{{1,500}})')"
_IN_BRACES = rf"{_PASSWORD}=\{{([^}}\n]{{1,200}})\}};"
_IN_QUERY = rf"[?&](?i:token|secret|auth|pass|sig|signature|x-(?:amz|goog)-signature)={_VALUE}"
_IN_QUERY_DOUBTFUL = rf"[?&](?i:key|code|appid|app_key|sessionid)={_VALUE}"
_AUTHORIZATION = rf"(?i:authorization{_SEPARATOR}(?:bearer|basic|token|apikey|bot) ){_VALUE}"
_AUTHORIZATION_DOUBTFUL = rf"(?i:authorization{_SEPARATOR}|\bbearer |signature=){_VALUE}"
_COOKIE_NAME = r"[\w.-]{0,40}(?i:sess|sid|auth|token)[\w.-]{0,40}"
_COOKIE = rf"(?i:cookie){_SEPARATOR}(?:[\w.-]+=[^\s;]*; ?){{0,20}}?{_COOKIE_NAME}={_VALUE}"

_STAND_IN = r"""(?x)
    \$\{.* | \$\(.* | \$[A-Z_][A-Z\d_]* | \$[a-z_]+ | \{.* | <.* | \[.* | %\(?[a-z_]+\)?s? | %[A-Z_]+%  # a template
    | [A-Z][A-Z\d]*_[A-Z\d_]+                                # the name of a variable
    | ([a-z_]+|\w+(\.\w+)+)[(\[].* | [\w.]*\(([a-z_]*|\).*)  # a call
    | (self|os|process|args|config|settings)\..* | [\w.]*(Private|Public)Key\w*   # other code
    | (Optional|Required|Annotated)\[.*                      # a type
    | [a-z]+_(password|token|key)                            # an argument, as in password=hashed_password
    | [~.]?/[\w.-]+(/.*)? | [A-Z]:.? | \w+://.*              # where the secret is kept
    | [*xX.•…]+ | .*(\.\.\.|…) | [A-Za-z]{2,4}[_-] | .*\*\*\*.* | (?i:your[_ -].*)   # masked already, or an example
    | -?\d{1,2}                                              # a count, as in render_pass=2
    | (?i:none|null|nil|true|false|yes|no|str|string|required|missing|invalid|token|api_key)
"""
_STAND_IN_IN_URL = r"""(?x)
    \$?\{.*\} | \$\(.*\) | \$[A-Z_]+ | <.*> | \[.*\] | %\(?[a-z_]+\)?s? | %[A-Z_]+% | [*xX.•…]+ | .*\*\*\*.*
    | (?i:.*(pass|pw|secret|token|key).*)
"""
"""In a URL, a value such as $hunter or HUNTER_2 is a password, unless it also says what it stands for."""
_UNIT = r"(?:char(?:acter)?|digit|letter|word|bit|byte|round|minute|hour|day|week|month|year)s?"
_MEASURE = rf"(?:[a-z]+-)*(?:\d+(?:-\d+|\+)?-?{_UNIT}|(?:min|max|least)[a-z]*[-=:]\d{{1,3}})(?:[-+][a-z\d]+)*"
_METHOD = r"1password|2fa|oauth2|ed25519|argon2i?d?|pbkdf2|(?:sha|aes|rsa|[rhe]s)-?(?:1|128|256|384|512|2048|4096)"
_DESCRIPTION = rf"""(?x)
    [\d.:/TZ-]*[.:/-][\d.:/TZ-]*                              # a date or a decimal
    | (?i:{_MEASURE})                                         # a rule, as in min-12-chars
    | (?i:{_METHOD})([-/+(][\w-]*)?
    | ([a-z]+:/?)?[a-z][a-z-]*(/[a-z][a-z_-]*\d?)+            # where it is kept, as in vault:prod/db1
    | [\w-]+\.(txt|md|env|json|ya?ml|pem|key|gpg|kdbx)
"""
"""What follows the word "password" in ordinary notes, and tells about one."""
_ENCODED = re.compile(r"[\w%.+~-]{12,}", re.ASCII)
_UUID = r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"

_SHORTEST_PASSWORD = 6
_SHORTEST_KEY = 16
_FEWEST_SWITCHES = 4
"""How often a key goes from a letter to a digit, or from a small letter to a capital. Names do so less often."""


def mask_secrets(text: str, known: str = "") -> str:
    """`text` with `MASK` in place of each secret. One that also occurs in `known` stays: a person put it there."""
    text = _apply_rules(text, known)
    if "%3" in text:
        text = _ENCODED.sub(partial(_decoded_if_secret, known=known), text)
    return text


def _apply_rules(text: str, known: str) -> str:
    for pattern, is_secret in _rules():
        text = pattern.sub(partial(_masked, is_secret=is_secret, known=known), text)
    return text


def _decoded_if_secret(found: re.Match[str], known: str) -> str:
    """A connection string may be percent-encoded inside another."""
    if "%3" not in found[0] or found[0] in known:
        return found[0]
    decoded = unquote_plus(found[0])
    masked = _apply_rules(decoded, known)
    return found[0] if masked == decoded else masked


def _masked(found: re.Match[str], is_secret: Callable[[str], bool], known: str) -> str:
    group = found.lastindex or 0
    value = found[group]
    if value in known or not is_secret(value):
        return found[0]
    start, end = found.span(group)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


@cache
def _rules() -> list[tuple[re.Pattern[str], Callable[[str], bool]]]:
    """Each pattern captures a candidate, and its test decides. The surer the context, the milder the test."""
    patterns_by_test: dict[Callable[[str], bool], list[str]] = {
        bool: [_PRIVATE_KEY, _KEY],
        _is_password_in_url: [
            _URL_PASSWORD,
            _SERVICE_PASSWORD,
            _URL_PASSWORD_AFTER_EMAIL,
            _MYSQL_DSN,
            _ORACLE_DSN,
            _LOGIN_AT_PORT,
        ],
        _is_real_value: [
            _CURL_USER,
            *_COMMAND_OPTIONS,
            _LOGIN_PAIR,
            _BAD_PORT,
            _IN_TAG,
            _SQL_PASSWORD,
            _IN_BRACES,
            _IN_QUERY,
            _ASSIGNED,
            _AUTHORIZATION,
            _COOKIE,
        ],
        _is_quoted_secret: [_QUOTED],
        _looks_like_password: [_CERTAIN_LABEL + _SEPARATOR + _VALUE, _OPTION, _IN_SENTENCE],
        _looks_like_key: [
            _DOUBTFUL_LABEL + _SEPARATOR + _VALUE,
            _AFTER_SPACE,
            _IN_QUERY_DOUBTFUL,
            _AUTHORIZATION_DOUBTFUL,
            _URL_USER,
        ],
    }
    return [
        (re.compile(pattern, re.ASCII), test) for test, patterns in patterns_by_test.items() for pattern in patterns
    ]


def _is_real_value(value: str) -> bool:
    return not re.fullmatch(_STAND_IN, value)


def _is_password_in_url(value: str) -> bool:
    return _is_real_value(value) or not re.fullmatch(_STAND_IN_IN_URL, value)


def _is_quoted_secret(value: str) -> bool:
    """A sentence in quotes is a message about the field, as in {"password": "This field is required."}."""
    is_sentence = re.fullmatch(r"[^\W\d]+ [\w ,'-]+[.!]?", value)
    return _is_real_value(value) and not is_sentence


def _looks_like_password(value: str) -> bool:
    if len(value) < _SHORTEST_PASSWORD or re.fullmatch(_DESCRIPTION, value) or not _is_real_value(value):
        return False
    return bool(re.search(r"\d|[!@#$%^&*+]\w", value)) or _looks_like_key(value)


def _looks_like_key(value: str) -> bool:
    if len(value) < _SHORTEST_KEY or not _is_real_value(value):
        return False
    if re.fullmatch(_UUID, value):
        return True
    if re.fullmatch(r"[a-z]*([A-Z][a-z]{2,})+\d*", value):  # a name in camel case
        return False
    switches = re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])", value)
    return len(switches) >= _FEWEST_SWITCHES or bool(re.search(r"[A-Za-z]{6}\d{8}", value))
