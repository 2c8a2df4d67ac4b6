from urllib.parse import quote_plus

import pytest

from holdall.secrets import MASK, mask_secrets

# Put together here, so that no scanner takes this file for a leak.
KEY = "a1B2c3D4" * 5


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("could not connect to postgresql://app:%s@db:5432/prod", "hunter"),
        ("mysql+pymysql://root:%s@10.0.0.1/shop?charset=utf8", "p@ss/w#rd"),
        ("redis://:%s@cache:6379/0 timed out", "12345"),
        ("amqp://ada@example.com:%s@broker/", "guest"),
        ("mongodb+srv://u:%s@c0.example.net/a, then mail bob@example.com", "Tr0ub4dor%263"),
        ("fatal: unable to access 'https://%s@git.example.com/a.git/'", KEY),
        ("dial app:%s@tcp(db:3306)/shop: refused", "hunter"),
        ("jdbc:oracle:thin:scott/%s@//db:1521/x", "tiger"),
        ("host=db user=app password=%s dbname=prod", "hunter"),
        ("host=db password='%s' dbname=prod", "hunter"),
        ("Server=db;Uid=sa;Pwd=%s;Encrypt=yes", "Sw0rd!fish"),
        ("DRIVER={ODBC Driver 18};PWD={%s};UID=sa", "a;b c"),
        ("jdbc:postgresql://db/x?user=a&password=%s&ssl=true", "hunter"),
        ("{'user': 'app', 'password': '%s', 'port': 5432}", "hunter"),
        ('"{\\"client_secret\\": \\"%s\\"}"', "hunter"),
        ("401 for url: https://api.example.com/v1?token=%s&page=2", "abc123"),
        ("403 for url 'https://maps.example.com/geo?q=a&key=%s'", KEY),
        ("https://a.blob.example.net/c?sv=2024&sig=%s", "Zm9v%2Bbar%3D"),
        ("headers={'Authorization': 'Bearer %s'}", "opaque"),
        ("Authorization: Basic %s", "dXNlcjpwYXNz"),
        ("X-Api-Key: %s", "k-1234567"),
        ("Cookie: theme=dark; sessionid=%s; lang=en", "8f14e45f"),
        ("Command '['mysql', '-uroot', '-p%s']' returned 1.", "hunter"),
        ("Command 'PGPASSWORD=%s psql' failed", "hunter"),
        ("curl -s -u ada:%s https://example.com", "hunter"),
        ("login --password %s failed", "hunter22"),
        ("[SQL: CREATE USER app WITH PASSWORD '%s']", "hunter"),
        ("Command '['redis-cli', '-h', 'db', '-a', '%s']' returned 1.", "hunter"),
        ("Command '['sshpass', '-p', '%s', 'ssh', 'db']' returned 1.", "hunter"),
        ("docker login -u ada -p %s example.com", "hunter"),
        ("sqlcmd -U sa -P %s", "hunter"),
        ("deploy --db-password %s --api-key", "hunter22"),
        ("cannot reach scott/%s@db:1521/orcl", "tiger"),
        ("cannot reach app:%s@db:5432/prod", "hunter"),
        ("postgres://app:%s@db/prod", "it's mine"),
        (r'"postgres:\/\/app:%s@db\/prod"', "hunter"),
        ("{'auth': ('ada', '%s')}", "hunter"),
        ("ValueError: Port could not be cast to integer value as '%s'", "hunter"),
        ("<password>%s</password>", "hunter"),
        ("password   := %s", "hunter22"),
        ("The password is %s.", "hunter22"),
        ("Пароль: %s", "hunter22"),
        ("密码：%s", "hunter22"),
        ("Wifi password: %s", "42-blue-tigers"),
        ("Token %s has expired", KEY),
        ("The wifi password: %s.", "hunter22"),
        ("The deploy token: %s", "123e4567-e89b-12d3-a456-426614174000"),
    ],
)
def test_the_secret_goes_and_all_around_it_stays(template, secret):
    masked = template.replace("%s", MASK)
    assert mask_secrets(template.replace("%s", secret)) == masked
    assert mask_secrets(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Design token: accent-600",
        "Cost per token: 0.0000025 dollars",
        "Colour token = color.primary.500-dark, spacing_token: space-2xl-1024",
        "Secret: santa-2027. The secret: 3-cups-of-flour",
        "Last changed password: 2026-11-03. Password: 12-character minimum. API key: 1Password",
        "Unexpected token: IdentifierName12 at line 3",
        'password authentication failed for user "app" (using password: YES)',
        "KeyError: 'api_key'. Invalid API key: missing. connect(password=None, api_key=self.key)",
        '{"password": "This field is required."}',
        "PWD=/home/ada OLDPWD=/tmp max_tokens=10000000 eos_token=50256",
        "https://example.com:8080/a@b, ssh://git@example.com:22/a.git and http://[::1]:80/@ada",
        "https://example.com/list?key=name&code=404",
        "postgres://app:${PASSWORD}@db and postgres://app:***@db",
        "pip install git+ssh://git@example.com:org/repo.git@v1",
        "password = db.Column(db.String(120)); User(password=hashed_password)",
        "Password: min-12-chars. Password: 12+chars. Password: rotated-every-90-days. Password: max=64",
        "Password: PBKDF2-SHA256. Private key: RSA-4096. Password: 2FA-required. API key: OAuth2",
        "Password: vault:prod/db1. Private key: deploy2.pem. The password is stored in 1Password.",
        "Client(api_key=settings_api_key, session_token=state.token); password=SecretStr('***')",
        "private_key: Ed25519PrivateKey, auth_token = b64encode(raw), OPENAI_API_KEY=sk-...",
        "redis://cache:6379 ada@example.com, postgres://db:5432/a, https://example.com/?q=a%3Db+c%3Ad",
        "Command '['mysql', '-p', 'shop']' failed. docker run -p 80:80 app; ssh -p 22 ada@db",
        f'{{"NextToken": "{KEY}", "page_token": "{KEY}"}}, api_key: Optional[Ed25519Key2]',
        "arn:aws:secretsmanager:us-west-2:123456789012:secret:MyTestSecret-a1b2c3",
        "docker run -u 1000:1000 -p8080:80 app",
        "The token: 0x5f3c, and commit 3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize("inner", ["DRIVER=x;UID=app;PWD=hunter;", "postgres://app:hunter@db/prod"])
def test_a_percent_encoded_connection_string_is_masked(inner):
    masked = mask_secrets(f"mssql+pyodbc:///?odbc_connect={quote_plus(inner)}&timeout=5")
    assert masked == f"mssql+pyodbc:///?odbc_connect={inner.replace('hunter', MASK)}&timeout=5"


def test_a_known_secret_stays():
    assert mask_secrets("password=one1 pwd=two2", known="password=one1") == f"password=one1 pwd={MASK}"
