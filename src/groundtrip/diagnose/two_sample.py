"""Can a classifier tell two sets of motions apart?"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from groundtrip.arrays import Array, stream
from groundtrip.data.episode import Episode

WINDOW = 30
FOLDS = 5
REPEATS = 3
MOST_EPISODES = 60


def window_features(commands: Array) -> Array:
    """For each window and joint: the mean, deviation and peak of speed, acceleration and jerk."""
    windows = sliding_window_view(commands, WINDOW, axis=0)[:: WINDOW // 2]
    sizes = [np.abs(np.diff(windows, order)) for order in (1, 2, 3)]
    features = np.concatenate(
        [measure(size, axis=2) for size in sizes for measure in (np.mean, np.std, np.max)], axis=1
    )
    return features.round(5)  # Finer digits only show how a file rounded its numbers.


def auc(a: Sequence[Episode], b: Sequence[Episode], seed: int = 0, repeats: int = REPEATS) -> float | None:
    """0.5 if the two cannot be told apart and 1 if they always can; None with too few episodes to say.

    Folds are split by episode. A real demo and those generated from it share a fold, since a classifier that
    had seen one would know the others by heart, whatever their style.
    """
    sides = [[e for e in episodes if len(e) >= WINDOW][:MOST_EPISODES] for episodes in (a, b)]
    families = [[episode.index if episode.source is None else episode.source for episode in side] for side in sides]
    if (folds := min(FOLDS, *(len(set(family)) for family in families))) < 2:
        return None
    parts = [window_features(episode.action) for side in sides for episode in side]
    features, counts = np.concatenate(parts), [len(part) for part in parts]
    features = 255 * rankdata(features, axis=0) // (len(features) + 1)  # The trees would bin them so, but slowly.
    labels, scores = np.repeat(np.repeat([0, 1], [len(side) for side in sides]), counts), []
    with threadpool_limits(1):
        for repeat in range(repeats):
            rng = stream(seed, "style", repeat)
            fold_of: dict[int, int] = {}
            for own in (set(families[0]) & set(families[1]), set(families[0]) ^ set(families[1])):
                for side in families:
                    members = rng.permutation(sorted(own & set(side)))
                    fold_of |= {family: k % folds for k, family in enumerate(members) if family not in fold_of}
            fold = np.repeat([fold_of[family] for side in families for family in side], counts)
            for k in (k for k in range(folds) if len(set(labels[fold == k])) == len(set(labels[fold != k])) == 2):
                trees = HistGradientBoostingClassifier(
                    max_iter=60, max_leaf_nodes=15, class_weight="balanced", early_stopping=False
                )
                trees.fit(features[fold != k], labels[fold != k])
                scores.append(roc_auc_score(labels[fold == k], trees.decision_function(features[fold == k])))
    return float(np.mean(scores)) if scores else None
