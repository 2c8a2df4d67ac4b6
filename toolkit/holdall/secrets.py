"""Masking the secrets that their format, or the label before them, gives away."""

import re
from collections.abc import Callable
from functools import cache, partial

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

# A number and then a path is a port, as in https://example.com:8080/a@b.
_URL_PASSWORD = r"://[^\s:/@\[]{0,200}:(?!\d{1,5}[/?#,])((?:(?!://)[^\s\"']){1,200})@"
# Databases and brokers have no @ in their paths, so there the number is the start of a password.
_SERVICE = r"(?:amqps?|rediss?|postgres(?:ql)?|mysql|mongodb)"
_SERVICE_PASSWORD = _SERVICE + r"://[^\s:/@]{0,200}:(\d+/[^\s\"'?]{1,200})@"
_URL_PASSWORD_AFTER_EMAIL = r"://[^\s:/\[]{0,200}:([^\s/\"]{1,200})@"
_URL_USER = r"://([\w-]{16,200})@"
_MYSQL_DSN = r"\w:([^\s:]{1,200})@(?:tcp|unix)\("
_ORACLE_DSN = r"(?:jdbc:oracle:\w+:|sqlplus )\w+/(\S{1,200})@"
_CURL_USER = r"\bcurl\b[^\n|;&]{0,300}?[ '](?:-u|--user)(?:[ =]|', ')[\"']?[^\s:]{1,200}:([^\s\"']+)"
_MYSQL_OPTION = r"\bmysql(?:dump|admin)?\b[^\n|;&]{0,300}?[ ']-p[\"']?([^\s\"']+)"
_SQL_PASSWORD = r"(?:IDENTIFIED BY|PASSWORD|with password) '([^'\n]{1,200})'"

_PASSWORD = r"(?i:pass(?:word|wd|phrase)|(?<![a-z])pwd|[_.-]pass)"
_KEY_LABEL = r"(?i:(?:api|access|account|secret|private|subscription)[_ -]?key|(?:client|app|api|jwt)[_ -]?secret)"
_TOKEN_LABEL = r"(?i:(?:api|access|auth|refresh|bearer|security|session|bot|private)[_-]?token)"
_CERTAIN_LABEL = rf"(?:{_PASSWORD}|{_KEY_LABEL}|{_TOKEN_LABEL}|_TOKEN|_SECRET)"
"""What follows one of these is a secret, unless it is clearly something else."""
_DOUBTFUL_LABEL = r"(?i:token|secret|credential)"
"""These words have other meanings too, so what follows must also look like a key."""

_SEPARATOR = r"\\?[\"'`*]{0,2} ?(?:=>|[:=])\*{0,2} ?(?:b?\\?[\"'`])?"
_VALUE = r"((?:(?!&\w{1,40}=)[^\s\"'`,;<>\\])+(?<![.:)\]}]))"
"""Up to a space, a quote or a query's next parameter, less the punctuation that ends a sentence."""
_NUMBER = r"(?:\d{1,6}|\d+\.\d+)\.?(?![^\s,;)`])"
_TOKEN_COUNT = rf"_TOKEN={_NUMBER}"
"""A model's token, as in MAX_TOKEN=4096 or COST_PER_TOKEN=0.002."""
_ASSIGNED = rf"(?!{_TOKEN_COUNT}){_CERTAIN_LABEL}=(?![=\"'{{]){_VALUE}"
_OPTION = rf"--{_PASSWORD}(?: |', ')(?!-)[\"']?{_VALUE}"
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
    | ([a-z_]+|\w+(\.\w+)+)[(\[].* | (self|os|process|args|config|settings)\..*   # code
    | [a-z]+_(password|token|key)                            # an argument, as in password=hashed_password
    | [~.]?/[\w.-]+(/.*)? | [A-Z]:.? | \w+://.*              # where the secret is kept
    | [*xX.•…]+ | .*\.\.\. | .*\*\*\*.* | (?i:your[_ -].*)   # masked already, or an example
    | -?\d{1,2}                                              # a count, as in render_pass=2
    | (?i:none|null|nil|true|false|yes|no|str|string|required|missing|invalid|token|api_key)
"""
_STAND_IN_IN_URL = r"""(?x)
    \$?\{.*\} | \$\(.*\) | \$[A-Z_]+ | <.*> | \[.*\] | %\(?[a-z_]+\)?s? | %[A-Z_]+% | [*xX.•…]+ | .*\*\*\*.*
    | (?i:.*(pass|pw|secret|token|key).*)
"""
"""In a URL, a value such as $hunter or HUNTER_2 is a password, unless it also says what it stands for."""
_NOT_A_PASSWORD = r"[\d.:/TZ-]*[.:/-][\d.:/TZ-]*|\d+-[a-z-]+|(?i:1password|argon2\w*|pbkdf2\S*|sha-?\d+)"
"""Dates, decimals and terms that follow the word "password" in ordinary notes."""
_UUID = r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"

_SHORTEST_PASSWORD = 6
_SHORTEST_KEY = 16
_FEWEST_SWITCHES = 4
"""How often a key goes from a letter to a digit, or from a small letter to a capital. Names do so less often."""


def mask_secrets(text: str, known: str = "") -> str:
    """`text` with `MASK` in place of each secret. One that also occurs in `known` stays: a person put it there."""
    for pattern, is_secret in _rules():
        text = pattern.sub(partial(_masked, is_secret=is_secret, known=known), text)
    return text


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
        _is_password_in_url: [_URL_PASSWORD, _SERVICE_PASSWORD, _URL_PASSWORD_AFTER_EMAIL, _MYSQL_DSN, _ORACLE_DSN],
        _is_real_value: [
            _CURL_USER,
            _MYSQL_OPTION,
            _SQL_PASSWORD,
            _IN_BRACES,
            _IN_QUERY,
            _ASSIGNED,
            _AUTHORIZATION,
            _COOKIE,
        ],
        _is_quoted_secret: [_QUOTED],
        _looks_like_password: [_CERTAIN_LABEL + _SEPARATOR + _VALUE, _OPTION],
        _looks_like_key: [
            _DOUBTFUL_LABEL + _SEPARATOR + _VALUE,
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
    if len(value) < _SHORTEST_PASSWORD or re.fullmatch(_NOT_A_PASSWORD, value) or not _is_real_value(value):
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
