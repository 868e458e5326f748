import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from keras_msrl._utils.blas import one_blas_thread


def fewest_threads():
    return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def test_the_limit_lasts_until_the_last_use_ends():
    with threadpool_limits(2):
        with one_blas_thread:
            with one_blas_thread:
                np.eye(2) @ np.eye(2)
            assert fewest_threads() == 1
        assert fewest_threads() == 2
