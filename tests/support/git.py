import subprocess


def git_init(folder):
    subprocess.run(["git", "init", "-q", str(folder)], check=True, capture_output=True)
