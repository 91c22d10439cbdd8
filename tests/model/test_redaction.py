"""What is taken out of text as a secret, and what has to stay."""

from __future__ import annotations

from urllib.parse import quote

import pytest

from unstated.base import console
from unstated.model.secrets import Secrets


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("https://me:pw@a.example/simple", "https://a.example/simple"),
        ("https://ghp_abc@a.example/x", "https://a.example/x"),
        ("x @ git+https://me:pw@a.example/x.git@v1#egg=x", "x @ git+https://a.example/x.git@v1#egg=x"),
        ("git+https://me:pw@githost/x@v1.0", "git+https://githost/x@v1.0"),
        ("git+ssh://git:pw@a.example/x.git", "git+ssh://git@a.example/x.git"),
        ("socks5h://me:pw@[::1]:1080", "socks5h://[::1]:1080"),
        ("postgresql://me:pw@db:5432/x", "postgresql://db:5432/x"),
        ("https://me@corp.example:p@ss@a.example/x", "https://a.example/x"),
        ("https://me:pa/ss@a.example/x", "https://a.example/x"),
        ("https://me:pa/ss@nexus/x", "https://nexus/x"),
        ("https://me:12/ss@a.example/x", "https://a.example/x"),
        ("https://john.doe:pa/ss@a.example/x", "https://a.example/x"),
        ("https://me:p@s/s@127.0.0.1:80/x", "https://127.0.0.1:80/x"),
        ("https://me:p#s?s'@a.example/x", "https://a.example/x"),
        ("https://me:%AB%CD%40@a.example/x", "https://a.example/x"),
        ("https://me:$ecret@a.example/x", "https://a.example/x"),
        ("https://${USER}:pw@a.example/x", "https://a.example/x"),
        ("['https://a:b@a.example','https://c:d@b.example']", "['https://a.example','https://b.example']"),
        ("https://a.example/t/tk-12ab/main/noarch", "https://a.example/main/noarch"),
        ("https://a.example/api/conda/t/ab-12/main", "https://a.example/api/conda/main"),
        ("https://a.example/x.whl?private_token=abc#sha256=12", "https://a.example/x.whl#sha256=12"),
        ("(https://a.example/x?ref=v1&X-Amz-Signature=ab&sig=c%2F).", "(https://a.example/x?ref=v1)."),
        ("https://a.example/x?key=ab&apiKey=c&access_token=d&v=1", "https://a.example/x?v=1"),
        ("exceeded with url: /t/ab-12/x?token=abc (Caused", "exceeded with url: /x (Caused"),
        ("--proxy me:pw@proxy.example:3128", "--proxy proxy.example:3128"),
        (
            "HF_TOKEN=hf_12345678 run --password=pw --api-key 12ab34cd",
            "HF_TOKEN=**** run --password=**** --api-key ****",
        ),
        ("3 |   API_TOKEN: ab12cd34ef", "3 |   API_TOKEN: ****"),
        ('{ username = "me", password = "ab12cd34ef" }', '{ username = "me", password = "****" }'),
        ("{'HF_TOKEN': 'hf_12345678', 'HOME': '/home/me'}", "{'HF_TOKEN': '****', 'HOME': '/home/me'}"),
        ("ENV GIT_TOKEN ab12cd34ef", "ENV GIT_TOKEN ****"),
        ("-H 'Authorization: Bearer abc'", "-H 'Authorization: Bearer ****'"),
    ],
)
def test_a_secret_is_known_by_its_place(text: str, redacted: str) -> None:
    assert Secrets().redact(text) == redacted
    assert Secrets().redact(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@a.example/x.git@v1",
        "git+ssh://git@a.example:org/x.git@v1",
        "git@a.example:org/x.git",
        "git+https://a.example/x@release.candidate",
        "git+http://githost:8080/x.git@v1.0",
        "git+file:///srv/t/x/y@v1",
        "https://${USER}:${PASSWORD}@a.example/x",
        "https://__token__:$TOKEN@a.example/x",
        "https://oauth2:$ci_token@a.example/x",
        "https://%TOKEN%@a.example/x",
        "https://${TOKEN}:x-oauth-basic@a.example/x",
        "https://a.example:${PORT}/x@v1",
        "https://a.example/t/${TOKEN}/main",
        "https://a.example/x?private_token=${TOKEN}&ref=v1",
        "https://a.example?mail=me@b.example",
        "https://forum.example/t/cuda-is-not-available/1234",
        "https://a.example/packages/source/t/torch/torch-1.0.tar.gz",
        "https://a.example/x?keyword=a&monkey=b",
        "FROM python:3.11@sha256:12345abcdef",
        "TOKENIZERS_PARALLELISM=false HF_TOKEN=$HF_TOKEN run --sort-key=name --token-file=/run/secrets/a1",
        "--password is required",
        'google_auth = "2.23.0rc1"',
        'python-jwt = "py312_build0"',
        "token = tokenizer.next_token(text)",
        "duplicate key: some_Name12",
        "password: required",
        "API_TOKEN: ${API_TOKEN}",
    ],
)
def test_what_is_no_secret_stays(text: str) -> None:
    assert Secrets().redact(text) == text


@pytest.mark.parametrize(
    ("written", "variables"),
    [
        ("https://${U}:${P}@a.example/simple", {"U": "me", "P": "a"}),
        ("https://me:${P}@a.example/simple", {"P": "p@ss/w:rd#1"}),
        ("https://${BOTH}@a.example/simple", {"BOTH": "me:pw"}),
        ("https://a.example/${ENTITLEMENT}/simple", {"ENTITLEMENT": "abcdefghij"}),
        ("https://a.example/${TOKEN}/simple", {"TOKEN": "ab12"}),
        ("https://a.example/t/${T}/main", {"T": "ab"}),
        ("https://a.example/x?private_token=${T}", {"T": "ab"}),
        ("--index-url ${INDEX}", {"INDEX": "https://me:pw@a.example/simple"}),
    ],
)
def test_a_value_becomes_its_variable_again(written: str, variables: dict[str, str]) -> None:
    secrets = Secrets()
    address = secrets.expand(written, variables)
    assert "$" not in address
    assert secrets.redact(address) == written


def test_a_quoted_value_becomes_its_variable_again() -> None:
    secrets = Secrets()
    secrets.expand("https://a.example/${PART}/", {"PART": "a+b/c=d e"})
    assert secrets.redact(f"https://b.example/{quote('a+b/c=d e', safe='')}/x") == "https://b.example/${PART}/x"


def test_a_harmless_value_stays_where_it_turns_up_by_chance() -> None:
    secrets = Secrets()
    variables = {"CUDA": "cu118", "VERSION": "2.10.0.post1", "NAME": "requests", "PASSWORD": "postgres", "N": "1"}
    secrets.expand("https://a.example/${CUDA}/${VERSION}/${NAME}/${PASSWORD}/${N}", variables)
    text = "requests and postgres from https://a.example/1/cu118/torch-2.10.0.post1+cu118.whl"
    assert secrets.redact(text) == text


def test_only_what_pip_expands_is_expanded() -> None:
    variables = {"A": "1", "b": "2", "EMPTY": ""}
    assert Secrets().expand("${A} $A %A% ${b} ${EMPTY} ${UNSET}", variables) == "1 $A %A% ${b} ${EMPTY} ${UNSET}"


def test_a_secret_variable_of_the_environment_is_hidden_in_any_text(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", "Zq81-from-the-environment")
    assert console.without_secrets("got Zq81-from-the-environment.") == "got ${UV_INDEX_CORP_PASSWORD}."


def test_a_command_is_shown_without_its_secret_arguments() -> None:
    argv = ["run", "--password", "a b", "--eos-token", "2", "--token", "--fast"]
    assert Secrets().redact_command(argv) == ["run", "--password", "****", *argv[3:]]
