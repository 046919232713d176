"""Generate docs/api.md from the public docstrings: `python3 dev.py docs`."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe

REPOSITORY_ROOT = Path(__file__).parents[1]
OUTPUT_PATH = REPOSITORY_ROOT / "docs" / "api.md"
ENGINES = ("rna", "pair", "graph", "hmm")
SHARED_NAMES = {
    "seq": ("read_records", "Record"),
    "alignment.keywords": ("ScoringKeywords", "TwoPieceScoringKeywords"),
    "results": ("Results",),
    "errors": ("StrandwiseError", "InputError", "TooLargeError"),
}
INTRODUCTION = """# API reference

Generated from the docstrings by `python3 dev.py docs`. [python.md](python.md) explains the inputs,
results and errors that all functions share.
"""


def load_public_objects() -> dict[str, griffe.Object]:
    """Return the public functions and classes by their qualified name."""
    package = griffe.load("strandwise", search_paths=[REPOSITORY_ROOT / "src"])
    names = {
        engine: [name for name, member in package[engine].members.items() if is_export(member)]
        for engine in ENGINES
    }
    return {
        f"{module}.{name}": package[f"{module}.{name}"]
        for module, members in (names | SHARED_NAMES).items()
        for name in sorted(members, key=lambda name: (name[0].isupper(), name))
    }


def is_export(member: griffe.Object | griffe.Alias) -> bool:
    return isinstance(member, griffe.Alias) and member.target_path.startswith("strandwise.")


def format_signature(name: str, function: griffe.Function) -> str:
    prefixes = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    fields: list[str] = []
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in fields:
            fields.append("*")
        if parameter.kind in prefixes:
            fields.append(prefixes[parameter.kind] + parameter.name)
        elif parameter.name not in ("self", "cls"):
            fields.append(parameter.name + (f"={parameter.default}" if parameter.default else ""))
    signature = f"{name}({', '.join(fields)}) -> {function.returns}"
    return textwrap.fill(signature, 100, subsequent_indent="    ")


def format_docstring(docstring: griffe.Docstring) -> Iterator[str]:
    """Yield the Markdown paragraphs of a Google-style docstring."""
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    for section in docstring.parse("google", **options):
        if section.kind is griffe.DocstringSectionKind.text:
            yield section.value
        elif section.kind is griffe.DocstringSectionKind.examples:
            yield "```python\n" + "\n".join(text for _, text in section.value) + "\n```"
        elif section.kind is griffe.DocstringSectionKind.returns:
            yield f"**Returns:** {join_lines(section.value[0].description)}"
        elif isinstance(section.value, list):
            yield f"**{section.kind.value.capitalize()}:**"
            yield "\n".join(map(format_item, section.value))


def format_item(item: griffe.DocstringElement) -> str:
    name = getattr(item, "name", None)
    annotation = f" (`{item.annotation}`)" if name and item.annotation else ""
    return f"- `{name or item.annotation}`{annotation}: {join_lines(item.description)}"


def join_lines(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", text)


def format_object(name: str, target: griffe.Object, heading: str = "###") -> Iterator[str]:
    yield f"{heading} `{name}`"
    if target.is_function:
        yield f"```python\n{format_signature(name.rpartition('.')[2], target)}\n```"
    if target.docstring:
        yield from format_docstring(target.docstring)
    for member_name, member in target.members.items() if target.is_class else ():
        if member.docstring and not member_name.startswith("_"):
            yield from format_object(f"{target.name}.{member_name}", member, "####")


def generate_reference() -> str:
    paragraphs, previous_module = [INTRODUCTION.strip()], None
    for name, target in load_public_objects().items():
        if (module := name.rpartition(".")[0]) != previous_module:
            paragraphs.append(f"## `strandwise.{module}`")
            previous_module = module
        paragraphs += format_object(name, target)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference())
