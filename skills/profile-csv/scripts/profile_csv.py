#!/usr/bin/env python3
"""Summarise the table on standard input in one pass. Needs only the standard library."""

import argparse
import csv
import re
import sys
from collections import Counter
from itertools import islice

MAX_DISTINCT = 100_000
MISSING = {"", "na", "n/a", "nan", "null", "none"}
NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")


class Column:
    def __init__(self, name):
        self.name, self.kinds, self.values, self.ranges = name, Counter(), Counter(), {}

    def add(self, cell):
        if cell.lower() in MISSING:
            self.kinds["missing"] += 1
            return
        kind = "number" if NUMBER.fullmatch(cell) else "date" if DATE.fullmatch(cell) else "text"
        self.kinds[kind] += 1
        if cell in self.values or len(self.values) < MAX_DISTINCT:
            self.values[cell] += 1
        key = float if kind == "number" else str
        low, high = self.ranges.get(kind, (cell, cell))
        self.ranges[kind] = min(low, cell, key=key), max(high, cell, key=key)

    def __str__(self):
        lines = [f"{self.name!r}: {len(self.values):,}{' or more' * (len(self.values) == MAX_DISTINCT)} distinct"]
        for kind, count in self.kinds.most_common():
            span = " from {!r:.40} to {!r:.40}".format(*self.ranges[kind]) if kind in self.ranges else ""
            lines.append(f"  {count:,} {kind}{span}")
        if common := [f"{value!r:.40} x{count:,}" for value, count in self.values.most_common(5) if count > 1]:
            lines.append(f"  most common: {', '.join(common)}")
        return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delimiter", default=",", help="one character, or 'tab'")
    parser.add_argument("--skip", type=int, default=0, help="lines above the header")
    options = parser.parse_args()
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace", newline="")
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(islice(sys.stdin, options.skip, None), delimiter=options.delimiter.replace("tab", "\t"))
    rows = (cells for row in reader if any(cells := tuple(cell.strip() for cell in row)))
    columns = [Column(name) for name in next(rows, ())]
    if not columns:
        sys.exit("The input is empty. Give the table's path as stdin.")
    total, seen, ragged = 0, set(), []
    for row in rows:
        total += 1
        seen.add(hash(row))
        if len(row) != len(columns):
            ragged.append(reader.line_num + options.skip)
            continue
        for index, column in enumerate(columns):
            column.add(row[index])
    print(f"{total:,} rows, {len(columns):,} columns, {total - len(seen):,} duplicate rows")
    if ragged:
        print(f"{len(ragged):,} ragged rows, left out below. Lines: {', '.join(map(str, ragged[:10]))}")
    print(*columns, sep="\n")


if __name__ == "__main__":
    main()
