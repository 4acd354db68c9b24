"""Extraction of one kernel from the generated source, so that a fit compiles only what it runs."""

import re
from functools import lru_cache

EXCERPT_HEADER = "// One kernel of generated.cu, with the definitions that it uses.\n"
# The translator indents every line of a body, so only a definition's last brace starts a line.
_DEFINITION = re.compile(
    r'^(?:struct (\w+) \{|(?:__device__|extern "C") [^\n]*? (\w+)\([^()\n]*\) \{)\n.*?^\};?\n',
    re.MULTILINE | re.DOTALL,
)


def extract_kernel_source(source: str, name: str) -> str:
    """Return `source` without the structs and functions that the kernel `name` does not use."""
    references, required_names = _index_references(source), {name}
    # C declares a name before its use, so one backward pass finds the transitive references.
    for definition, identifiers in reversed(references.items()):
        if definition in required_names:
            required_names |= identifiers
    return EXCERPT_HEADER + _DEFINITION.sub(
        lambda match: match[0] if (match[1] or match[2]) in required_names else "", source
    )


@lru_cache(maxsize=1)
def _index_references(source: str) -> dict[str, set[str]]:
    """Return the identifiers in each struct or function, in the order of the definitions."""
    return {
        match[1] or match[2]: set(re.findall(r"\w+", match[0]))
        for match in _DEFINITION.finditer(source)
    }
