from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from unstated.facts.manifests.source import write_source

CONDA = [
    "python=3.13",
    "python>=3.9",
    "flask=2.2.2",
    "werkzeug",
    "pydub",
    "torch",
    "numpy>=1.20",
    "cudatoolkit=11.8",
    "pip",
]
PIP = [
    "pandas==2.0.3",
    "tensorboardX==2.5",
    "numpy",
    "numpy==2.1",
    "rich==13.7.",
    "sklearn",
    "pyzbar",
    "a -f here",
    "torch==2.1.2+cu118",
]


@st.composite
def files(draw):
    """A name, and the lines of a file, each with a comment of its own."""

    def items(choices, indent):
        texts = draw(st.lists(st.sampled_from(choices), min_size=1, max_size=4))
        return [
            f"{indent}- {quote}{text}{quote}" for text in texts for quote in [draw(st.sampled_from(["", "'", '"']))]
        ]

    if draw(st.booleans()):
        name, lines = "requirements.txt", draw(st.lists(st.sampled_from(PIP), min_size=1, max_size=5))
    else:
        outer = draw(st.sampled_from(["", "  "]))
        name, lines = "environment.yml", ["dependencies:", *items(CONDA, outer)]
        for _ in range(draw(st.integers(0, 3))):
            if draw(st.integers(0, 3)):
                lines += [f"{outer}- pip:", *items(PIP, outer + draw(st.sampled_from(["  ", "    "])))]
            else:
                lines.append(f"{outer}- pip: [{draw(st.sampled_from(PIP))}]")
    return name, [f"{line}  # é{number}." for number, line in enumerate(lines)]


@given(
    files(),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.booleans(),
    st.booleans(),
)
def test_a_fixed_file_is_still_itself(linter, tmp_path_factory, file, newline, encoding, ends, unsafe):
    name, lines = file
    path = tmp_path_factory.getbasetemp() / name
    before = (newline.join(lines) + newline * ends).encode(encoding)
    path.write_bytes(before)
    first, second = linter(), linter()
    left = first.fix(path, unsafe=unsafe)
    for source in first.edited.values():
        write_source(source)
    text = path.read_bytes().decode(encoding)
    assert text.encode(encoding) == path.read_bytes()
    assert all(text.count(f"# é{number}.") == 1 for number in range(len(lines)))
    assert "\n" not in text.replace(newline, "") or len(lines) + ends == 1
    assert not [finding for finding in left if finding.fix and (unsafe or finding.fix.safe)]
    if name.endswith(".yml"):
        assert YAML(typ="safe").load(text)["dependencies"]
    second.fix(path, unsafe=unsafe)
    assert not second.edited
