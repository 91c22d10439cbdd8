"""Run on two ranks; passes only if they really exchange TensorFlow tensors."""

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
assert (hvd.size(), hvd.allreduce(tf.constant([hvd.rank() + 1.0]), op=hvd.Sum).numpy()[0]) == (2, 3.0)
