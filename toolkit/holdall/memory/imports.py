"""Following `@path` from one memory file to others."""

from collections.abc import Callable, Iterable

from holdall.errors import Forbidden, HoldallError
from holdall.memory.documents import UNCONFIRMED, Document, Watched, warning
from holdall.storage.paths import CHANGES, FILES, HISTORY, RESULTS, USERS, fold, within

MAX_DEPTH = 5
MAX_IMPORTS = 100

_NOT_INSTRUCTIONS = (FILES, RESULTS, HISTORY, CHANGES, UNCONFIRMED, f"/{USERS}")

Opener = Callable[[Document, str], tuple[str, Watched]]
"""From a document and one of its imports to the imported file's path and watcher. It raises if that is not allowed."""


def with_imports(documents: Iterable[Document], open_import: Opener) -> list[Document]:
    """Each document, followed by what it imports. No file comes twice, so a circle of imports ends."""
    documents = list(documents)
    if not any(document.imports for document in documents):
        return documents
    seen = {document.path for document in documents}
    found: list[Document] = []

    def visit(document: Document, depth: int) -> None:
        found.append(document)
        for reference in document.imports:
            try:
                path, imported = open_import(document, reference)
                if path in seen:
                    continue
                if depth >= MAX_DEPTH or len(seen) > MAX_IMPORTS:
                    raise Forbidden(f"Imports go {MAX_DEPTH} files deep, and to {MAX_IMPORTS} files in all.")
                seen.add(path)
                its_documents = imported.current()
                if not imported.watch.found and not its_documents:
                    raise Forbidden("There is no such file.")
            except HoldallError as error:
                found.append(warning(f"@{reference} in {document.path} is not followed. {error}"))
                continue
            for its_document in its_documents:
                visit(its_document._replace(kind=document.kind), depth + 1)

    for document in documents:
        visit(document, 0)
    return found


def check_importable(path: str) -> None:
    """Text that a tool or the agent wrote must not become an instruction by being imported."""
    for place in _NOT_INSTRUCTIONS:
        if within(fold(path), place):
            raise Forbidden(f"{place} holds data, not instructions. Move the file to /memories.")
