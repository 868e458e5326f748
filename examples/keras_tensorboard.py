"""Watch a representation form. Afterwards, run `tensorboard --logdir logs`."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from keras_msrl import MSRL
from keras_msrl.tensorboard import TensorBoard

x, x_held, y, y_held = train_test_split(*load_digits(return_X_y=True), random_state=0)

model = MSRL(dim=3, response="categorical", seed=0)
model.compile()
board = TensorBoard("logs", x_held, y_held)
history = model.fit(x, y, epochs=20, validation_data=(x_held, y_held), callbacks=[board], verbose=0)
print(f"Held-out information: {history.history['val_information'][-1]:.2f} nats")
print("Now run: tensorboard --logdir logs")
