"""What a build script is seen to compile, without being run."""

import pytest

from unstated.facts.manifests.extensions import Cuda, read_extensions

HEAD = "import torch\nfrom setuptools import setup, Extension\n"


def read(folder, text):
    (folder / "setup.py").write_bytes(text.encode())
    return read_extensions(folder, "setup.py")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("setup(ext_modules=[Extension('a', ['a.c'])])", Cuda.NONE),
        ("# no nvcc is needed\nsetup(ext_modules=[Extension('a', ['a.c'])])", Cuda.NONE),
        ("setup(ext_modules=[CUDAExtension('a', ['a.cu'])])", Cuda.REQUIRED),
        (
            "found = []\nif torch.cuda.is_available():\n found += [CUDAExtension('a', [])]\nsetup(ext_modules=found)",
            Cuda.OPTIONAL,
        ),
        (
            "def found():\n if CUDA_HOME is not None:\n  kind = CUDAExtension\n else:\n  raise OSError\n"
            " return [kind('a', [])]\nsetup(ext_modules=found())",
            Cuda.REQUIRED,
        ),
    ],
)
def test_whether_it_insists_on_cuda(tmp_path, body, expected):
    assert read(tmp_path, HEAD + body).cuda is expected


def test_modules_for_the_cpu_are_told_from_those_with_cuda_code(tmp_path):
    body = (
        "files = ['k.cu', 'g.pyx']\nsetup(ext_modules=[Extension('n.cpu', ['c.pyx'], extra_compile_args={'nvcc': []}),"
    )
    found = read(tmp_path, f"{HEAD}{body} Extension('n.gpu', files), CUDAExtension(name='n.ops', sources=['o.cpp'])])")
    assert found.cuda_modules == ("n.gpu", "n.ops") and found.is_partly_for_the_cpu


@pytest.mark.parametrize("spell", [str, lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n\r\n")])
def test_its_libraries_languages_and_programs(tmp_path, spell):
    body = "name = 'yaml'\nrun(['cmake', '..'])\n"
    body += "setup(ext_modules=[Extension('p/a', ['a.cpp'], libraries=[name], extra_link_args=['-lgmp'])])"
    found = read(tmp_path, spell(HEAD + body))
    assert (found.modules, found.libraries, found.programs) == (("p.a",), ("yaml", "gmp"), ("cmake",))
    assert (found.languages, found.imports) == (("c", "c++"), ("torch", "setuptools"))


def test_a_script_for_python_2(tmp_path):
    found = read(tmp_path, "import numpy\nprint 'building'\nsetup(ext_modules=[Extension('old.fast', ['f.pyx'])])")
    assert (found.modules, found.imports, found.names_cython) == (("old.fast",), ("numpy",), True)
