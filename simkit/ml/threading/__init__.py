"""Classifiers that predict whether one ring of a pair threads the other.

- `pairs`: `Pairs`, the samples of every model.
- `labels`, `labelling`, `dataset`: labels, a split data set, and its file (`read_dataset`).
- `baseline_models`, `matrices`: the four models of the threading paper.
- `threadnet`, `network`, `sites`, `shell_features`: ThreadNet and its input features.
- `detect`: the threadings of a whole frame, by ThreadNet.
- `scores`: error rates, and the running-sum rule.
"""

#: The minimum probability of a positive ThreadNet prediction. On melts its recall is about 0.96.
THRESHOLD = 0.4
