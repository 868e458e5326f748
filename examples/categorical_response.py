"""A classifier on a data frame, and the columns that it relies on."""

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from keras_msrl import MSRLClassifier

wine = load_wine(as_frame=True)
x, test_x, y, test_y = train_test_split(wine.data, wine.target_names[wine.target], random_state=0)

classifier = MSRLClassifier(n_components=2, random_state=0).fit(x, y)
print(f"Held-out accuracy: {classifier.score(test_x, test_y):.0%}")
print(f"Information: {classifier.mutual_information_:.2f} nats")
print(classifier.permutation_importance(test_x, test_y).head())
