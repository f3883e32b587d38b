import pytest

from tests.review.model import ScriptedModel
from tests.review.stage import Run
from wardn.base.errors import WardnError
from wardn.cli.app import build


@pytest.fixture
def start(tmp_path):
    runs = []

    def start(policy=None, name=None, **settings):
        runs.append(Run(tmp_path / f"{name or f'run{len(runs)}'}.jsonl", policy, **settings))
        return runs[-1]

    yield start
    for run in runs:
        run.end()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def cli(capsys):
    """A command in this process, which is quicker than starting one: its output, or its error."""

    def cli(*words):
        failure = None
        try:
            build()(list(map(str, words)), exit_on_error=False)
        except* WardnError as errors:
            failure = errors
        while isinstance(failure, ExceptionGroup):
            failure = failure.exceptions[0]
        printed = capsys.readouterr().out
        return f"error: {failure}" if failure else printed

    return cli
