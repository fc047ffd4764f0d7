import hypothesis
import pytest

import wishful_gym as wg

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=wg.WORLDS)
def env_id(request):
    return request.param
