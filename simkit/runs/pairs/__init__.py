"""Independent biased pairs of rings by insertion, without the dynamics of the pair.

- `sample_pairs`: the sampler, which returns `PairSamples`.
- `pool`: conformations of isolated rings, from an engine.
- `insertion`: the rejection sampling of two pool rings at a biased distance.
"""

from simkit.runs.pairs.sampler import sample_pairs
from simkit.storage.pair_samples import PairSamples

__all__ = ["PairSamples", "sample_pairs"]
