"""The manual's code blocks, for tests that follow it to the letter."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def code_block(page, containing):
    """The page's one block that has these words."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    [block] = [block for block in blocks if containing in block]
    return block
