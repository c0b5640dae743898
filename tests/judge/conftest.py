import pytest


@pytest.fixture
def judge(models):
    return ("--judge-model", "j", "--judge-base-url", models.url)
