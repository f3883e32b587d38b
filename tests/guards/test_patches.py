import subprocess

import pytest

from wardn.guards.patches import patch_targets

ENVELOPE = """*** Begin Patch
*** Add File: docs/new page.md
+*** Delete File: only-text
*** Update File: src/a.py
*** Move to: src/b.py
@@ def f():
--- removed comment
+++ added counter
@@
  *** Delete File: .env
*** End Patch
"""


@pytest.mark.parametrize("saved", [ENVELOPE, ENVELOPE.replace("\n", "\r\n"), "\ufeff" + ENVELOPE])
def test_an_envelope_names_what_it_adds_changes_moves_and_deletes(saved):
    assert patch_targets(saved) == ["docs/new page.md", "src/a.py", "src/b.py", ".env"]


def test_an_envelope_is_found_inside_a_shell_command():
    assert patch_targets("apply_patch <<'E'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nE") == ["a"]


@pytest.mark.parametrize("options", [[], ["--no-prefix"], ["--binary"]])
def test_every_file_of_a_real_git_diff_is_found(tmp_path, options):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
        environment = {"PATH": "/usr/bin:/bin:/usr/local/bin", "HOME": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout

    before = {"edited.sql": "-- a\nb\n", "gone": "x\n", "old name": "same\n" * 9, "mode": "m\n", 'żó"ł\t.txt': "1\n"}
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    git("init")
    git("add", ".")
    git("commit", "-m", "before")
    after = {"edited.sql": "++ c\nb\n", 'żó"ł\t.txt': "2\n", "empty file": "", "image.bin": "\0\1"}
    for name, text in after.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "gone").unlink()
    (tmp_path / "old name").rename(tmp_path / "new name")
    (tmp_path / "mode").chmod(0o755)
    git("add", ".")
    assert set(patch_targets(git("diff", "--cached", *options))) == {*before, *after, "new name"}


@pytest.mark.parametrize(
    ("patch", "targets"),
    [
        ("--- a.c.orig\t2020-01-01 10:00:00 +0000\n+++ a.c\t2020-01-01\n@@ -1 +1 @@\n-a\n+b\n", ["a.c.orig", "a.c"]),
        ("--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+a\n", ["new"]),
        ("--- a/x\n+++ b/x\n@@ -1,99 +1,99 @@\n-a\n--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n-a\n", ["x", ".env"]),
        ("*** old.c\t2020\n--- new.c\t2020\n***************\n*** 1 ****\n! a\n", ["old.c", "new.c"]),
        ('--- "a/\\q\\777\ud83d"\n+++ "b/\\q\\777\ud83d"\n', ["\\q\\777?"]),
        ("no patch here\n--- a rule\n", []),
        ("", []),
    ],
)
def test_other_diffs(patch, targets):
    assert patch_targets(patch) == targets
