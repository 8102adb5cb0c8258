import sys

import pytest


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="tests/servers/cluster covers a worker that can start")
def test_a_worker_names_the_python_that_it_needs(pawl):
    assert "Python 3.12" in pawl("worker", code=2).stderr
