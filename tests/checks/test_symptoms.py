"""The cause that `unstated explain -` reads from an error's text."""

import pytest

from unstated.base.settings import load_settings
from unstated.checks.symptoms import explanation
from unstated.commands.explain_output import causes_in
from unstated.rulebook import Rulebook

TRACEBACK = 'Traceback (most recent call last):\n  File "/home/u/train.py", line 3, in <module>\n    main()\n'
DATACLASS = "ValueError: mutable default <class '{}'> for field common is not allowed: use default_factory"
WEIGHTS = "_pickle.UnpicklingError: Weights only load failed. This file can still be loaded"


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    return Rulebook(load_settings()._replace(cache_dir=tmp_path_factory.mktemp("cache")))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("src/nms.cu:5:10: fatal error: THC/THC.h: No such file or directory", "torch 1.11 removed"),
        ("a.cpp:4:10: fatal error: 'TH/TH.h' file not found", "torch 1.11 removed"),
        ("a.cu(12): error: texture is not a template", "CUDA 12 removed"),
        ("a.c:1:10: fatal error: cuda_runtime.h: No such file or directory", "CUDA toolkit"),
        (f"{TRACEBACK}Exception: \nYou appear to be missing MuJoCo.  We expected to find the file here:", "mujoco210"),
        (TRACEBACK + DATACLASS.format("fairseq.dataclass.configs.CommonConfig"), "Python 3.10 or older"),
        (TRACEBACK + WEIGHTS, "torch<2.6"),
        (f"Warning: No module named 'cv2', going on without it\n{TRACEBACK}{WEIGHTS}", "torch<2.6"),
        (f"{TRACEBACK}ModuleNotFoundError: No module named 'torch._six'", "torch<2"),
        (f"{TRACEBACK}ModuleNotFoundError: No module named 'cPickle'", "Python 2"),
        (
            f"{TRACEBACK}ImportError: cannot import name 'Self' from 'typing' (typing.py)",
            "Python 3.11 or later",
        ),
        ('  File "a.py", line 9\n    x = y.cuda(async=True)\n                   ^\nSyntaxError: invalid syntax', "3.7"),
        (f"{TRACEBACK}OSError: [E050] Can't find model 'en_core_web_sm'.", "spacy download en_core_web_sm"),
        (f"{TRACEBACK}ApplicationError: No executable found for solver 'ipopt'", "conda install ipopt"),
        (f"{TRACEBACK}{WEIGHTS}\n{TRACEBACK}subprocess.CalledProcessError: Command 'a' returned 1.", "torch<2.6"),
        (f"{TRACEBACK}gym.error.DependencyNotInstalled: No module named 'mujoco_py'. (HINT:", "mujoco210"),
        ("/bin/sh: 1: node: not found", "program node"),
        ("'ffmpeg' is not recognized as an internal or external command,", "program ffmpeg"),
        ("a.c(1): fatal error C1083: Cannot open include file: 'zlib.h': No such file or directory", "header zlib.h"),
        ("error: Microsoft Visual C++ 14.0 or greater is required.", "winget install Microsoft.VisualStudio"),
    ],
)
def test_an_error_has_one_cause(book, text, said):
    [cause] = causes_in(text, book)
    assert said in explanation(cause, book)


@pytest.mark.parametrize(
    "error",
    [
        DATACLASS.format("list"),  # refused by every Python
        "AttributeError: module 'helpers' has no attribute 'load'",
        "ModuleNotFoundError: No module named 'utils.helpers'",
        "AttributeError: module 'os' has no attribute 'mkdirs'",
        "ImportError: cannot import name 'load' from 'yaml' (/home/u/yaml.py)",
        "ValueError: Could not find node 7 in the graph",
    ],
)
def test_no_cause_is_made_up(book, error):
    assert causes_in(TRACEBACK + error, book) == []


def test_a_header_that_shares_its_folder_with_another_librarys_has_its_own_provider(book):
    [cause] = causes_in("a.c:1:10: fatal error: GL/osmesa.h: No such file or directory", book)
    assert [need.name for need in cause.rule.build.needs] == ["GL/osmesa.h"]


def test_every_need_of_a_symptom_has_a_provider(book):
    rows = book.table("symptoms")["symptom"]
    assert {need for row in rows for need in row.get("needs", ())} <= book.providers.keys()
    assert len({row["id"] for row in rows}) == len(rows)
