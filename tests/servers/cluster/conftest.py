import pytest
from workers import Cluster

# Aegra's own settings: a dead worker is noticed sooner than by default.
QUICK = {"LEASE_DURATION_SECONDS": "15", "HEARTBEAT_INTERVAL_SECONDS": "2", "REAPER_INTERVAL_SECONDS": "1"}


@pytest.fixture(scope="session")
def two_workers(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), "--pii", "redact", "--max-steps", 6, **QUICK) as started:
        yield started


@pytest.fixture
def cluster(two_workers):
    two_workers.revive()
    return two_workers


@pytest.fixture
def alice(cluster):
    return cluster.user("alice")
