"""The addresses that count as the user's own for uv come from the user's files and variables, and from no project."""

from unstated.facts.machine.indexes import users_uv_addresses


def test_the_users_addresses_for_uv_leave_out_a_projects(tmp_path, monkeypatch):
    folder = tmp_path / "config" / "uv"
    folder.mkdir(parents=True)
    (folder / "uv.toml").write_text(
        'find-links = ["wheels"]\n'
        '[[index]]\nurl = "https://own.test/simple"\nexplicit = true\n'
        '[pip]\nindex-url = "https://pip.test/simple"\n'
    )
    (tmp_path / "uv.toml").write_text('index-url = "https://project.test/simple"\n')
    monkeypatch.chdir(tmp_path)
    for name in ("UV_NO_CONFIG", "UV_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(folder.parent))
    monkeypatch.setenv("UV_INDEX", "named=https://variable.test/simple")
    found = set(users_uv_addresses())
    assert {"https://own.test/simple", "https://pip.test/simple", "https://variable.test/simple"} <= found
    assert (folder / "wheels").as_uri() in found
    assert "https://project.test/simple" not in found
