from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd

from keras_msrl._utils import records


def test_labels_of_every_type_come_back_equal():
    moment = pd.Timestamp("2024-03-01 10:00:00.000000001+09:00")
    labels = [pd.Interval(0.5, 2), pd.Interval(moment, moment, "both"), pd.Period("2024Q2"), moment]
    labels += [date(2024, 3, 1), pd.Timedelta(90, "s"), Decimal("1.10"), b"\xff"]
    found = records.loads(records.dumps(np.array(labels, object))).tolist()
    assert found == labels and list(map(type, found)) == list(map(type, labels))
