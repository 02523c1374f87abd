"""The manual is true: its examples print what it shows, and its links and names lead somewhere."""

import importlib
import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
REFERENCE = ROOT / "docs" / "reference.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
PUBLIC_MODULES = ["induct", "induct.priors", "induct.agents", "induct.environments"]
# Users need these to extend the library, though no public module exports them.
EXTENSION_POINTS = ["induct.agents.base.ModelBased", "induct.models.linked.Given"]

FENCED_LINES = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```(python|sh)\n({FENCED_LINES})```\n(?:\n```text\n({FENCED_LINES})```\n)?", re.MULTILINE
)
NUMBER = re.compile(r"-?\d+(,\d{3})*(\.\d*)?(e[-+]?\d+)?")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    """The page without its fenced blocks."""
    return re.sub(rf"^```.*\n{FENCED_LINES}```$", "", read(page), flags=re.MULTILINE)


def examples(page):
    """The language, code and shown output of all Python, and of commands that show an output."""
    return [
        (language, code, shown)
        for language, code, shown in EXAMPLE.findall(read(page))
        if language == "python" or shown
    ]


def masked(output):
    """The output without its numbers and spacing, which vary between versions of the libraries."""
    return "".join(NUMBER.sub("#", output).split())


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "induct"
    command = [sys.executable, "-m", "induct", *arguments]
    print(subprocess.check_output(command, text=True), end="")


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize(
    "page",
    [README, *(pytest.param(page, marks=pytest.mark.slow) for page in PAGES[1:] if examples(page))],
    ids=lambda page: page.name,
)
def test_the_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, code, shown in examples(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        else:
            for line in code.splitlines():
                run_command(line)
        printed = capsys.readouterr().out
        assert masked(printed) == masked(shown), f"{code}\nprints\n\n{printed}"


def test_masking_hides_numbers_and_spacing_but_not_words():
    assert masked("mean -1,234.5,  sd 2e-05\n[1. 2.]") == masked("mean 7, sd 0.3 [10.5 20.5]")
    assert masked("mean 7") != masked("median 7")
    assert masked("[1 2]") != masked("[1 2 3]")


@every_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(README)}


@every_page
def test_dotted_names_resolve(page):
    for package, path in re.findall(r"(?<![\w/.-])(induct|ii)((?:\.\w+)+)", read(page)):
        try:
            pkgutil.resolve_name(f"induct{path}")
        except (ImportError, AttributeError):
            pytest.fail(f"{package}{path} does not exist.")


@every_page
def test_source_files_that_are_named_exist(page):
    paths = re.findall(r"[` ]((?:\w+/)+\w+\.py)\b", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_reference_covers_every_export():
    listed = re.findall(r"^::: (\S+)$", read(REFERENCE), re.MULTILINE)
    documented = {id(pkgutil.resolve_name(name)) for name in listed}
    exports = [
        f"{module}.{name}"
        for module in PUBLIC_MODULES
        for name in importlib.import_module(module).__all__
    ]
    # By identity, since the objectives are exported twice and documented once.
    missing = [
        name
        for name in [*exports, *EXTENSION_POINTS]
        if not isinstance(export := pkgutil.resolve_name(name), ModuleType)
        and id(export) not in documented
    ]
    assert missing == []
