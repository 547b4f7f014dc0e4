import pytest

from tests.team.replicas import Replica


@pytest.fixture
def alice():
    return Replica("alice")


@pytest.fixture
def bob():
    return Replica("bob")
