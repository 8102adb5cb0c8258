import time
from email.utils import formatdate

import pytest

from pawl.common.retry import TryAgain, retry, retry_after
from pawl.common.sync_async import BLOCKING, run_sync


def waits_before(*errors, **options):
    """The waits that `retry` chose for an attempt that raises these errors, and then succeeds."""
    left, waits = list(errors), []

    async def attempt():
        if left:
            raise left.pop(0)

    run_sync(retry(BLOCKING, attempt, before_wait=lambda _, seconds: waits.append(seconds), **options))
    return waits


def test_the_wait_doubles_unless_the_server_names_one():
    first, named, third = waits_before(TryAgain("a"), TryAgain("b", 0), TryAgain("c"), retries=3, first_wait=0.001)
    assert 0.00075 <= first <= 0.001
    assert named == 0
    assert 0.003 <= third <= 0.004


@pytest.mark.parametrize(
    "errors", [[TryAgain("a", 0), TryAgain("last", 0)], [TryAgain("last", 121)], [OSError("last")]]
)
def test_it_gives_up_with_the_last_error(errors):
    with pytest.raises(type(errors[-1]), match="last"):
        waits_before(*errors, retries=1)


def test_retry_after_is_seconds_or_a_date():
    assert [retry_after({"retry-after": value}) for value in ("2.5", "-1", "soon")] == [2.5, 0, None]
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
