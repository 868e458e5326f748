"""Whether TensorFlow could run the step on a GPU, read from its registry. This needs no GPU."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from keras_msrl._utils import tf_private
from keras_msrl.backends import tf_compiling
from tests.support.small_models import X, Y, small

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="a build without CUDA")


def allows(kernel, types):
    return all(
        types[limit.name] in limit.allowed_values.list.type
        for limit in kernel.constraint
        if limit.name in types
    )


def has_kernel(name, device, types):
    found = kernels.get_registered_kernels_for_op(name).kernel
    return any(kernel.device_type == device and allows(kernel, types) for kernel in found)


def lives_on_gpu(dtype):
    return has_kernel("AssignVariableOp", "GPU", {"dtype": tf.as_dtype(dtype).as_datatype_enum})


@pytest.fixture(scope="module")
def traced():
    graphs, trace = [], tf_compiling._trace

    def recording(*args, **kwargs):
        graphs.append((result := trace(*args, **kwargs)).graph)
        return result

    model, y = small(jit_compile=True), pd.DataFrame({"a": np.where(Y > 2, np.nan, Y), "b": Y > 0})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf_compiling, "_trace", recording)
        model.fit(X, y, epochs=1, verbose=0)
    return model, graphs[:2]  # The step, and the loop around it.


def test_every_variable_can_live_on_a_gpu(traced):
    assert not lives_on_gpu("int32")  # XLA cannot read such a variable from a GPU.
    variables = [*traced[0].variables, *traced[0].optimizer.variables]
    assert [variable.path for variable in variables if not lives_on_gpu(variable.dtype)] == []


def test_xla_has_a_gpu_kernel_for_every_operation_of_the_step(traced):
    assert not has_kernel("StringToNumber", "XLA_GPU_JIT", {})
    operations = [each for graph in traced[1] for each in tf_private.operations_of(graph)]
    wanted = {
        (each.type, tuple((k, v.type) for k, v in each.node_def.attr.items() if v.HasField("type")))
        for each in operations
        if each.type != "Placeholder"
    }
    assert len(wanted) > 40
    assert [
        name for name, types in wanted if not has_kernel(name, "XLA_GPU_JIT", dict(types))
    ] == []


def test_prediction_uses_full_float32_and_restores_the_setting(traced, monkeypatch):
    seen, call = [], tf_private.call_flat
    is_reduced = tf.config.experimental.tensor_float_32_execution_enabled
    monkeypatch.setattr(tf_private, "call_flat", lambda *a: seen.append(is_reduced()) or call(*a))
    traced[0].evaluate(X, pd.DataFrame({"a": Y, "b": Y > 0}), verbose=0)
    assert (seen, is_reduced()) == ([False], True)
