import os

from tests.support.git import git_init
from tests.support.secrets import jumble
from wardn.run.env_files import EnvFiles, project_secrets

A, B, C = (jumble(32, seed=seed) for seed in range(3))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def test_env_files_are_read_as_people_save_them(tmp_path):
    write(tmp_path / ".env", f"\ufeffAPI_KEY={A} # live\r\nPORT=3000\r\nexport DSN='postgres://app:{B}@db/shop'\r\n")
    write(tmp_path / "apps/web/.env.local", f'not a setting\nTOKEN="{C}\n')
    assert set(project_secrets(str(tmp_path))) == {A, B, C}


def test_templates_other_peoples_code_and_pipes_are_left_alone(tmp_path):
    for name in (".env.example", "node_modules/a/.env", ".venv/.env", "notes.txt"):
        write(tmp_path / name, f"API_KEY={A}")
    os.mkfifo(tmp_path / ".env")
    files = EnvFiles([str(tmp_path)])
    assert (files.secrets, files.paths) == ((), frozenset())


def test_a_subfolder_knows_the_secrets_at_the_top_of_its_repository(tmp_path):
    write(tmp_path / ".env", f"API_KEY={B}")
    write(tmp_path / "repo/.env", f"API_KEY={A}")
    git_init(tmp_path / "repo")
    (tmp_path / "repo/sub").mkdir()
    assert project_secrets(str(tmp_path / "repo/sub")) == (A,)


def test_edits_and_new_files_are_noticed_and_old_secrets_stay_known(tmp_path):
    write(tmp_path / ".env", f"API_KEY={A}")
    (tmp_path / "api").mkdir()
    files = EnvFiles([str(tmp_path)])
    assert not files.refresh()
    write(tmp_path / ".env", f"API_KEY={B}\n")
    assert files.is_due()
    write(tmp_path / "api/prod.env", f"API_KEY={C}")
    assert files.refresh()
    assert files.secrets == (A, B, C)
    assert files.paths == {str(tmp_path / ".env"), str(tmp_path / "api/prod.env")}
