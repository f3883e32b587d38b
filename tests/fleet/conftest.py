import itertools

import psycopg
import pytest

from tests.support.postgres import running_postgres

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def url(postgres):
    """An empty database."""
    name = f"test{next(_numbers)}"
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return postgres.url(name)
