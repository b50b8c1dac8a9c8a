"""Statistics over the runs of a campaign.

- `records` reads the tables of one sweep point's replicas, and `summary` pools them.
- `umbrella` collects the samples of biased pairs, and `mbar` removes their bias.
"""
