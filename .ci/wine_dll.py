"""python wine_dll.py FILE: write the bcryptprimitives.dll that wheels built with Rust import, and that Wine 8 lacks.

It has no code. Its one export, ProcessPrng, is forwarded to Wine's own source of random bytes.
"""

import struct
import sys
from pathlib import Path

FILE_ALIGNMENT = 0x200
PAGE = 0x1000
SECTION = PAGE  # The address of the only section.


def export_section() -> bytes:
    library = b"bcryptprimitives.dll\0"
    function = b"ProcessPrng\0"
    target = b"advapi32.SystemFunction036\0"
    tables_at = SECTION + 40
    library_at = tables_at + 12
    function_at = library_at + len(library)
    target_at = function_at + len(function)
    # One function with one name, whose ordinal is 1.
    directory = struct.pack("<12x7I", library_at, 1, 1, 1, tables_at, tables_at + 4, tables_at + 8)
    tables = struct.pack("<3I", target_at, function_at, 0)
    return directory + tables + library + function + target


def headers(section_size: int) -> bytes:
    optional = b"".join(
        [
            struct.pack("<H22x", 0x20B),  # 64 bits, and no entry point
            struct.pack("<QII", 0x7F1230000, PAGE, FILE_ALIGNMENT),  # The base address, and alignments
            struct.pack("<H6xH6x", 6, 6),  # For Windows Vista and later
            struct.pack("<II4xHH", 2 * PAGE, FILE_ALIGNMENT, 3, 0x100),  # Sizes of the image and the headers; console
            struct.pack("<4Q4xI", 1 << 20, PAGE, 1 << 20, PAGE, 16),  # Stack, heap, and the number of directories
            struct.pack("<II120x", SECTION, section_size),  # Only the directory of exports is used.
        ]
    )
    dos = struct.pack("<2s58xI", b"MZ", 64)
    coff = struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, len(optional), 0x2022)  # An x86-64 DLL with one section
    section = struct.pack("<8s4I12xI", b".rdata", section_size, SECTION, FILE_ALIGNMENT, FILE_ALIGNMENT, 0x40000040)
    return dos + coff + optional + section


exports = export_section()
blocks = [headers(len(exports)), exports]
Path(sys.argv[1]).write_bytes(b"".join(block.ljust(FILE_ALIGNMENT, b"\0") for block in blocks))
