import pytest
from workers import TOKENS

ALICE = f"alice:{TOKENS['alice']}"


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({}, "There are no users"),
        ({"PAWL_USERS": "alice:short"}, "at least 16 characters"),
        ({"PAWL_USERS": f"{ALICE},bob:{TOKENS['alice']}"}, "the same token"),
        ({"PAWL_USERS": ALICE, "REDIS_URL": ""}, "Set REDIS_URL"),
        ({"PAWL_USERS": ALICE, "DATABASE_URL": "postgresql://pawl:hunter2@127.0.0.1:9/pawl"}, "Cannot reach Postgres"),
    ],
)
def test_a_worker_says_why_it_cannot_start(pawl, provider, environment, cause):
    told = pawl("worker", "--port", 0, env=environment, code=2).stderr
    assert cause in told
    assert "hunter2" not in told and TOKENS["alice"] not in told
