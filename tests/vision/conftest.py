import pytest


@pytest.fixture(scope="session")
def torchvision(torch):
    return pytest.importorskip("torchvision")
