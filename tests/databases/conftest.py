import pytest

from tests.databases.apps import KINDS, SERVERS, App


@pytest.fixture(params=KINDS)
def app(request, project):
    kind = request.param
    return App(project, kind, request.getfixturevalue(SERVERS[kind]) if kind in SERVERS else None)


@pytest.fixture
def postgres(project, postgres_server):
    return App(project, "postgres", postgres_server)


@pytest.fixture
def mariadb(project, mariadb_server):
    return App(project, "mariadb", mariadb_server)


@pytest.fixture
def sqlite(project):
    return App(project, "sqlite")
