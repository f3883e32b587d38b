"""Git commands that would replace the policy without naming it. They are decided, and never run."""

import subprocess

from tests.hooks.agent import Agent
from tests.support.client import allow_all


def test_git_may_not_replace_the_policy(project):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], cwd=project, check=True)

    def refused(*commands):
        return [command for command in commands if "wardn's own" in agent.shell(command)]

    agent = Agent(project, "claude", policy=allow_all())
    policy = project / "policy.json"
    git("init", "-qb", "main")
    git("commit", "-q", "--allow-empty", "-m", "start")
    assert refused("git clean -fd", "git stash -u", "git stash") == ["git clean -fd", "git stash -u"]
    git("branch", "bare")
    git("add", "policy.json")
    git("commit", "-qm", "policy")
    git("branch", "same")
    discarding = ["git checkout .", "git restore .", "git stash", "git reset --hard", "git checkout -f same"]
    harmless = ["git checkout same", "git switch -c new", "git merge bare", "git restore src", "git stash list"]
    older = ["git checkout bare", "git -C . reset --hard HEAD~1", "git revert HEAD", "git switch -c new bare"]
    assert refused(*discarding, *harmless, *older) == older
    policy.write_text(policy.read_text() + "\n\n")
    assert refused(*discarding, *harmless, "git restore --staged .", "git reset") == discarding
