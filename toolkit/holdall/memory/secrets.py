"""Masking the secrets whose format gives them away."""

import re

MASK = "[secret removed]"

_KEYS = "|".join(
    (
        r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
        r"sk-(?=[\w-]{0,200}[A-Z0-9]\w{11})(?=[\w-]{0,200}\d)[\w-]{20,}",  # OpenAI, Anthropic and many others
        r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
        r"(?:xox[abeprs]|xapp)-\d[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
        r"AIza[\w-]{35}|ya29\.[\w-]{30,}|GOCSPX-[\w-]{20,}",  # Google
        r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",  # Stripe
        r"(?:hf_|npm_|gsk_|xai-|pplx-|dop_v1_|shpat_)[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}",
        r"SG\.[\w-]{20,}\.[\w-]{20,}",  # SendGrid
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",  # JSON Web Token
    )
)
_PEM = r"PRIVATE KEY(?: BLOCK)?-----"
_VALUE = r"[^\s\"'`,;<>$\[{]"
_PATTERNS = (
    rf"(-----BEGIN [A-Z ]{{0,20}}{_PEM}(?:(?:(?!-----)[\s\S]){{40,}}+-----END [A-Z ]{{0,20}}{_PEM}"
    r"|(?:(?:\s|\\n)+[A-Za-z0-9+/=]{20,})+))",
    rf"(?<![A-Za-z0-9])(?<![A-Za-z0-9][_-](?=eyJ))({_KEYS})",
    r"://[^\s:/@]{0,200}:(?![$<{*\[])([^\s/]{1,200})@",  # the password in a URL
    r"(?i:\bbearer|authorization: basic) ((?=[\w.~+/-]{0,200}[\d=])[\w.~+/=-]{20,})",
    r"(?i:password|passwd|secret|(?:api|access|account|secret|private)[_ -]?key|(?:_|\b)token)"
    r"[\"'`*]{0,2} ?[:=]\*{0,2} ?[\"'`]?"
    r"(?![/~]|\w{1,20}://|[A-Z][A-Z\d]*_[A-Z\d_]+\b)"  # a path, a URL or a variable only says where the secret is
    rf"((?={_VALUE}{{0,200}}\d){_VALUE}{{8,}})",
)


def mask(text: str, known: str = "") -> str:
    """`text` without its secrets, except those in `known`: a person put them there."""

    def hide(found: re.Match[str]) -> str:
        if found[1] in known:
            return found[0]
        return text[found.start() : found.start(1)] + MASK + text[found.end(1) : found.end()]

    for pattern in _PATTERNS:
        text = re.sub(pattern, hide, text, flags=re.ASCII)
    return text
