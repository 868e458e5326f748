"""Starts two workers on this machine and trains one model across them.

Local GPUs are shared out between the workers. With a single GPU, one worker runs on it.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack


def train() -> None:
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Before any other TensorFlow call.

    from keras_msrl import MSRL
    from keras_msrl.datasets import make_simulation

    x, y = make_simulation("IV", "ii", n=3000, seed=0)  # The same rows on every worker.
    with strategy.scope():
        model = MSRL(dim=2, seed=0)
        model.compile()
    history = model.fit(x, y, epochs=5, validation_split=0.2, verbose=0)
    if strategy.cluster_resolver.task_id == 0:
        model.save("two_workers.keras")
        found = history.history["val_information"][-1]
        print(f"{strategy.num_replicas_in_sync} replicas: {found:.2f} nats held out")


def count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.count(b"GPU ")


def launch() -> int:
    gpus = count_gpus()
    count = 1 if gpus == 1 else 2
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]}
    workers = []
    for index in range(count):
        settings = {
            "TF_CONFIG": json.dumps(
                {"cluster": cluster, "task": {"type": "worker", "index": index}}
            ),
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(index, gpus, count))),
        }
        workers.append(subprocess.Popen([sys.executable, __file__], env=os.environ | settings))
    return max(abs(worker.wait()) for worker in workers)


if __name__ == "__main__":
    sys.exit(train() if "TF_CONFIG" in os.environ else launch())
