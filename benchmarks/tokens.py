"""Accuracy and speed of the token estimate, and the fitting of its weights.

    python benchmarks/tokens.py [PATH ...]         # estimate / o200k count for each kind of text
    python benchmarks/tokens.py --fit [PATH ...]   # rewrite toolkit/holdall/tokens.bin

The text is generated, or comes from the installed packages and /usr/share/locale. A PATH adds a folder of gettext
catalogues, an XQuAD file (github.com/google-deepmind/xquad) or any text file. Fitting reads the first two thirds of
each text and the table the last third. The shipped weights add Django's source folder and XQuAD en, ru and zh.
"""

import argparse
import base64
import gettext
import json
import random
import string
import sysconfig
import timeit
import uuid
import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from rs_bpe.bpe import openai

from holdall import tokens

O200K, CL100K = openai.o200k_base(), openai.cl100k_base()
LANGUAGES = """am ar bg bn ca cs da de el es et fa fi fr gu he hi hr hu hy id it ja ka kk km kn ko lt lv ml mr my nb nl
or pa pl pt_BR ro ru si sk sl sr sv sw ta te th tr uk ur vi zh_CN zh_TW
af as az be cy eu ga is mk mn ne ug"""
FILES = {"python": "*.py", "markdown": "METADATA", "json files": "*.json", "html": "*.html", "javascript": "*.js",
         "c": "*.h", "rst": "*.rst", "licences": "LICENSE*"}  # fmt: skip
SIZE, CODE_POINTS = 150_000, tokens._CODE_POINTS


def generated(words):
    rng = random.Random(0)
    pick, number = rng.choice, rng.randrange

    def some(alphabet, low, high, joint=""):
        return joint.join(rng.choices(alphabet, k=rng.randint(low, high)))

    def record():
        return {"id": number(10**6), "name": some(words, 1, 3, " "), "price": number(10**5) / 100, "active": True,
                "tags": rng.choices(words, k=2), pick(words): {"status": pick(words), "owner_id": None}}  # fmt: skip

    def stamp():
        return f"2025-{number(1, 13):02}-{number(1, 29):02}T{number(24):02}:{number(60):02}:{number(60):02}Z"

    def span(first, last):
        return [chr(point) for point in range(first, last)]

    emoji, rare = span(0x1F300, 0x1F650), span(0x13A0, 0x13F5) + span(0x1401, 0x1670) + span(0x10330, 0x1034A)
    lines = {
        "json compact": lambda: json.dumps(record(), separators=(",", ":")),
        "json lines": lambda: json.dumps(record()),
        "json indented": lambda: json.dumps([record(), record()], indent=pick([2, 4, "\t"])),
        "csv": lambda: ",".join(str(round(rng.uniform(-99, 9999), number(6))) for _ in range(8)),
        "csv words": lambda: f"{number(9999)},{pick(words)},{stamp()},{some(words, 1, 3, ' ')},{number(99)}\r",
        "numbers": lambda: str([number(10 ** number(1, 8)) for _ in range(9)]),
        "columns": lambda: f"{pick(words):<24}{number(9999):>12}{rng.random():>12.3f}\t{pick(words)}",
        "uuid": lambda: str(uuid.UUID(int=rng.getrandbits(128))),
        "hex": lambda: rng.randbytes(32).hex(),
        "hex dump": lambda: rng.randbytes(16).hex(" ").upper(),
        "base64": lambda: base64.b64encode(rng.randbytes(300)).decode(),
        "base64 text": lambda: base64.b64encode(some(words, 30, 60, " ").encode()).decode(),
        "urls": lambda: f"https://www.{pick(words)}.com/{some(words, 1, 3, '/')}?{pick(words)}={number(9999)}",
        "logs": lambda: f"{stamp()} {pick(['INFO', 'WARN', 'ERROR'])} [{pick(words)}] {some(words, 3, 9, ' ')}",
        "table": lambda: f"| {pick(words)} | {number(999)} | {some(words, 1, 4, ' ')} |" + pick(["", "\n|---|---|"]),
        "tabs": lambda: "".join(pick([pick(words), f"# {pick(words)}", str(number(999))]) + some("\t", 1, 4)
                                for _ in range(4)),
        "tab code": lambda: some("\t", 0, 6) + pick(["}", "", f"{pick(words)}({number(99)});", f"// {pick(words)}"]),
        "tsv": lambda: "\t".join(pick([pick(words), str(number(9999)), ""]) for _ in range(8)),
        "blank lines": lambda: some(words, 1, 4, " ") + pick(["\r\n", " \n", "\n    "]) * number(20),
        "listing": lambda: f"{pick(['-rw-r--r--', 'drwxr-xr-x'])} 1 root root {number(99999):6} Mar {number(1, 29):2} "
                           f"12:{number(60):02} {some(words, 1, 2, '_')}.{pick(['py', 'txt', 'gz'])}",
        "capitals": lambda: some(words, 8, 14, " ").upper(),
        "letters": lambda: some(string.ascii_lowercase, 50, 400),
        "letter words": lambda: " ".join(some(string.ascii_lowercase, 2, 9) for _ in range(12)),
        "letters mixed": lambda: some(string.ascii_letters, 50, 400),
        "letters upper": lambda: some(string.ascii_uppercase, 50, 400),
        "printable": lambda: some(string.printable[:95], 50, 400),
        "punctuation": lambda: some(string.punctuation, 50, 400),
        "control": lambda: rng.randbytes(200).decode("utf-8", "replace"),
        "dna": lambda: some("ACGT", 60, 80),
        "dna lower": lambda: some("acgt", 60, 80),
        "whitespace": lambda: some(" \t\n", 1, 1) * number(1, 300) + pick(words),
        "rules": lambda: some("-=*#_.─", 1, 1) * number(8, 100) + "\n" + some(words, 1, 6, " "),
        "emoji": lambda: some(emoji, 5, 30),
        "emoji chat": lambda: some(words, 2, 9, " ") + " " + some([*"😀😂👍🎉🔥🚀✅🙏", "❤️", "👨‍👩‍👧", "🇫🇷"], 1, 3),
        "rare scripts": lambda: " ".join(some(rare, 2, 8) for _ in range(9)),
        "rare han": lambda: some(span(0x4E00, 0x5E00), 20, 60),
    }  # fmt: skip
    for name, line in lines.items():
        parts, size = [], 0
        while size < SIZE // 2:
            parts.append(line())
            size += len(parts[-1])
        yield name, "\n".join(parts)


def mixed(parts, size=SIZE):
    parts = sorted(set(parts))
    random.Random(0).shuffle(parts)
    return "\n".join(parts)[:size]


def translations(folders, language):
    for path in (path for folder in folders for path in folder.glob(f"{language}/LC_MESSAGES/*.mo")):
        if not path.name.startswith(("iso", "xkeyboard")):  # lists of names, unlike running text
            with path.open("rb") as file, suppress(ValueError, IndexError):
                yield from (
                    text for key, text in gettext.GNUTranslations(file)._catalog.items() if key and len(text) > 25
                )


def corpus(paths):
    texts = {}
    folders = [Path("/usr/share/locale"), *(found for path in paths if path.is_dir() for found in path.rglob("locale"))]
    for language in LANGUAGES.split():
        texts[language] = mixed(translations(folders, language))
    roots = {Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")} | {p for p in paths if p.is_dir()}
    files = sorted(file for root in roots for file in root.rglob("*"))
    for name, pattern in FILES.items():
        found = [file for file in files if Path(file.name).match(pattern) and file.is_file()]
        chosen = random.Random(0).sample(found, min(len(found), 200))
        texts[name] = mixed((file.read_text("utf-8", "replace")[:6000] for file in chosen), SIZE * 4)
    for path in (path for path in paths if path.is_file()):
        texts[path.name] = text = path.read_text("utf-8")
        if path.name.startswith("xquad"):
            texts[path.name] = "\n".join(p["context"] for item in json.loads(text)["data"] for p in item["paragraphs"])
    texts["json escapes"] = mixed(json.dumps(line) for name in ("ru", "ja", "de") for line in texts[name].split("\n"))
    texts["json of code"] = json.dumps(texts["python"][:SIZE])
    texts.update(generated([word for word in texts["markdown"].split() if word.isascii() and word.isalpha()]))
    texts["mixes"] = mixed(text[at : at + 300] for text in texts.values() for at in range(0, 3000, 300))
    return {name: text for name, text in texts.items() if len(text) > 3000}


def pieces(text, size, most):
    """Up to `most` evenly spread pieces of about `size` tokens."""
    length = size * len(text[:20000]) // O200K.count(text[:20000])
    return [text[at : at + length] for at in range(0, max(1, len(text) - length), max(length, len(text) // most))]


def fit_weights(texts):
    """Ridge regression on the relative error. A character outside ASCII starts from its count when it stands alone."""
    samples = [(piece, 1.0 if name in LANGUAGES.split() else 3.0 if name in FILES or "." in name else 1.5)
               for name, text in texts.items() for piece in pieces(text[: len(text) * 2 // 3], 250, 130)]  # fmt: skip
    rng = random.Random(0)  # short repeated patterns keep the weights of unusual sequences in bounds
    samples += [("".join(rng.choices(string.printable[:97], k=rng.randint(2, 5))) * 100, 0.25) for _ in range(1500)]
    samples += [(f"{char * length} a\n" * 9, 0.25) for char in string.printable for length in (15, 30, 60)]
    samples += [(f"{char * length}a" * 40, 1.0) for char in " \t\n" for length in range(2, 64)]
    samples += [(f"{word} " * 200, 0.25) for word in rng.sample(texts["markdown"][:SIZE].split(), 300)]
    alone = np.array([0 if 0xD800 <= point < 0xE000 else O200K.count(chr(point)) for point in range(CODE_POINTS)])
    seen = Counter(ord(char) for piece, _ in samples for char in piece if 127 < ord(char) < CODE_POINTS)

    def group(point):
        return "han" if 0x4E00 <= point < 0xA000 else "hangul" if 0xAC00 <= point < 0xD800 else point >> 7, alone[point]

    keys = [*dict.fromkeys(map(group, seen)), *(point for point, _ in seen.most_common(1800))]
    column = {key: 1024 + index for index, key in enumerate(keys)}
    rows, targets = np.zeros((len(samples), 1024 + len(keys))), np.zeros(len(samples))
    for index, (piece, importance) in enumerate(samples):
        runs, codes, wide = tokens._features(piece)
        row, true = rows[index], O200K.count(piece)
        row[:1024] = np.concatenate([np.bincount(np.frombuffer(code, np.uint8), minlength=256) for code in codes])
        rest = true - runs - 0.3 * (len(codes[0]) - len(wide))
        for point, times in Counter(map(ord, wide)).items():
            point = min(point, CODE_POINTS - 1)
            rest -= times * alone[point]
            row[[column[key] for key in (group(point), point) if key in column]] += times
        row[0xC0:0x100] = 0  # such a character has its own weight
        row *= importance / true
        targets[index] = rest * importance / true
    ridge = np.array([0.03] * 1024 + [0.003 if isinstance(key, tuple) else 0.03 for key in keys])
    weights = np.linalg.solve(rows.T @ rows + np.diag(ridge), rows.T @ targets)
    weights[:128] += 0.3
    characters = [alone[point] + sum(weights[column[key]] for key in (group(point), point) if key in column)
                  for point in range(CODE_POINTS)]  # fmt: skip
    blocks = [O200K.count(chr(point) * 256) / 4 if alone[point] else 8 for point in range(CODE_POINTS)]
    table = np.concatenate([(weights[:1024] + 1) * 128, np.array(characters) * 60, np.sqrt(blocks) * 16])
    return zlib.compress(table.round().clip(0, 255).astype(np.uint8).tobytes(), 9)


def report(texts):
    print(f"{'text':18}{'kind':11}  all   p5  p95  cl100k/o200k   (p5, p95: pieces of 250 tokens)")
    inside, older = [], defaultdict(list)
    for name, text in texts.items():
        text = text[len(text) * 2 // 3 :][:SIZE]
        guess, true = tokens.estimate(text), O200K.count(text)
        ratios = [tokens.count(piece) / O200K.count(piece) for piece in pieces(text, 250, 50)]
        inside += [0.87 <= ratio <= 1.15 for ratio in ratios]
        low, high = np.percentile(ratios, [5, 95])
        older[guess.kind].append(CL100K.count(text) / true)
        print(f"{name:18}{guess.kind:11} {guess.tokens / true:.2f} {low:.2f} {high:.2f}  {older[guess.kind][-1]:.2f}")
    print(f"\n{np.mean(inside):.1%} of {len(inside)} pieces are within 0.87 to 1.15")
    for kind, ratios in older.items():
        print(f"{kind:11} cl100k/o200k {min(ratios):.2f} to {max(ratios):.2f}, CAUTION {tokens.CAUTION[kind]}")
    for name in sorted(texts.keys() & {"python", "csv", "ru", "zh_CN"}):
        for size in (2_000, 20_000, 20_000_000):
            text = (texts[name].encode() * (size // len(texts[name]) + 1))[:size].decode("utf-8", "ignore")
            seconds = min(timeit.repeat(lambda text=text: tokens.estimate(text), number=1, repeat=20))
            print(f"{name:8}{size:>11,} bytes {seconds * 1e6:8.0f} µs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("paths", nargs="*", type=Path)
    arguments = parser.parse_args()
    if arguments.fit:
        Path(tokens.__file__).with_suffix(".bin").write_bytes(fit_weights(corpus(arguments.paths)))
    else:
        report(corpus(arguments.paths))
