from tests.support.s3 import *  # noqa: F403
