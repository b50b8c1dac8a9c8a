"""Campaigns: one configuration swept over keys and replicas, on this machine or on Slurm.

- `run_campaign` starts or resumes a campaign, and `estimate_campaign` predicts its cost.
- `CampaignFolder` reads a campaign's status and tables.
- `pair_potential` removes the bias from a campaign of biased pairs, and `unbias` from any samples.
"""

from simkit.runs.campaign.estimate import estimate_campaign
from simkit.runs.campaign.launch import run_campaign
from simkit.runs.campaign.results.mbar import unbias
from simkit.runs.campaign.results.umbrella import pair_potential
from simkit.storage.campaign_directory import CampaignFolder

__all__ = ["CampaignFolder", "estimate_campaign", "pair_potential", "run_campaign", "unbias"]
