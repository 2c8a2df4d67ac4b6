"""The one reader of front matter: the `key: value` lines between two `---` at the top of a Markdown file.

It only reads. Writing the fields back would lose the comments, order and quoting that a person chose.
"""

from holdall.frontmatter.reader import MAX_BYTES, Document, parse
from holdall.frontmatter.repairs import Guess, one_line

__all__ = ["MAX_BYTES", "Document", "Guess", "one_line", "parse"]
