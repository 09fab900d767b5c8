from tests.support.own_tasks import examples, forgetful  # noqa: F401
