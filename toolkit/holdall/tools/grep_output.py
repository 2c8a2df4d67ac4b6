"""What a search found, as text for a model, within a budget of tokens."""

from collections import Counter

from holdall import tokens
from holdall.messages import sendable
from holdall.storage.pages import CURSOR
from holdall.tools.grep import MAX_HITS, Found, Mode
from holdall.tools.listing import fitting
from holdall.tools.reading import BYTE_OFFSETS
from holdall.tools.scanning import MAX_DISTINCT, Hit, Line

_FOOTER_TOKENS = 150
_FOLDERS_NAMED = 5


def show(found: Found, budget: int, mode: Mode = "content") -> str:
    """What is wrong with the pattern comes first, and the total comes last. Whatever is left out is said."""
    warnings = [f"[{warning}]" for warning in found.warnings]
    notes = [f"[{note}]" for note in found.notes]
    if not found.counts:
        return sendable("\n".join([*warnings, "No matches.", *notes]))
    notes.insert(0, _total(found))
    room = budget - tokens.count("\n".join(warnings + notes)) - min(budget // 4, _FOOTER_TOKENS)
    if mode == "content":
        body = _content(found, room)
    elif mode == "matches":
        body = _listed([_text_line(text, count) for text, count in found.texts.most_common(budget)], found, room)
    else:
        body = _files(found, room, with_counts=mode == "count")
    return sendable("\n".join(warnings + body + notes))


def _total(found: Found) -> str:
    matches = sum(found.counts.values())
    total = _counted(matches, "match", "matches")
    if found.lines != matches:
        total += f" on {_counted(found.lines, 'line', 'lines')}"
    if len(found.counts) > 1:
        total += f" in {len(found.counts):,} files"
    return f"[{total}]" if found.is_complete else f"[At least {total}]"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _text_line(text: bytes, count: int) -> str:
    shown = text.decode(errors="ignore").rstrip("\r")
    return shown if count == 1 else f"{shown} ({count:,} times)"


def _listed(lines: list[str], found: Found, budget: int) -> list[str]:
    shown = lines[: fitting(lines, budget)]
    if len(shown) < len(found.texts):
        at_least = "At least " if len(found.texts) >= MAX_DISTINCT else ""
        shown.append(f"[{at_least}{len(found.texts) - len(shown):,} more different texts match. Narrow the pattern.]")
    return shown


def _files(found: Found, budget: int, *, with_counts: bool) -> list[str]:
    paths = list(found.counts)[: max(budget, 0)]
    lines = [f"{path}: {found.counts[path]}" for path in paths] if with_counts else paths
    count = fitting(lines, budget)
    return lines[:count] + _other_files(list(found.counts)[count:], budget)


def _content(found: Found, budget: int) -> list[str]:
    """Each file gets its first hit before any gets its second."""
    turns = sorted((rank, path) for path, hits in found.hits.items() for rank in range(len(hits)))[:MAX_HITS]
    costs = []
    for rank, path in turns:
        lines = _hit_lines([found.hits[path][rank]])
        if rank == 0:  # It also pays for the path, and for the line that says where the other hits start.
            lines += [path, _onward(CURSOR)]
        costs.append("\n".join(lines))
    counts = Counter(path for _, path in turns[: max(fitting(costs, budget), 1)])

    lines = []
    offsets = []
    for path, count in counts.items():
        hits = found.hits[path]
        lines += [path, *_hit_lines(hits[:count])]
        onward = hits[count].offset if count < len(hits) else found.more.get(path)
        if onward is not None:
            lines.append(_onward(onward))
        offsets += [hit.offset for hit in hits[: count + 1]]
    if max(offsets) >= CURSOR:
        lines.append(f"[{BYTE_OFFSETS}]")
    return lines + _other_files([path for path in found.hits if path not in counts], budget)


def _hit_lines(hits: list[Hit]) -> list[str]:
    """As grep prints them: `12: ` before a match, and `13- ` before a line around one."""
    matching = {hit.line for hit in hits}
    around = {line.number: line for hit in hits for line in hit.around if line.number not in matching}
    lines = [(number, _context_line(line)) for number, line in around.items()]
    for hit in hits:
        remarks = [hit.origin] if hit.origin else []
        if hit.offset >= CURSOR:
            remarks.append(f"offset={hit.offset}")
        label = f"{hit.line} ({', '.join(remarks)})" if remarks else hit.line
        lines.append((hit.line, f"{label}: {hit.text}"))
    return [text for _, text in sorted(lines, key=lambda line: line[0])]


def _context_line(line: Line) -> str:
    if line.origin and line.text:
        return f"{line.number} ({line.origin})- {line.text}"
    return f"{line.number}- {line.text}"


def _onward(offset: int) -> str:
    return f"[More: grep this file with offset={offset}]"


def _other_files(paths: list[str], budget: int) -> list[str]:
    if not paths:
        return []
    folders = Counter(path.rpartition("/")[0] for path in paths)
    places = [f"{count:,} in {folder}" for folder, count in folders.most_common(_FOLDERS_NAMED)]
    where = ", ".join(places[: fitting(places, min(budget // 8, _FOOTER_TOKENS // 2))])
    if where:
        where = f": {where}"
    return [f"[{len(paths):,} more files match{where}. Narrow the path or glob.]"]
