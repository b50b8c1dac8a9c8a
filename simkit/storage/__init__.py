"""Everything that simkit stores and reads back.

- `run_directory`: `RunFolder`, which reads a run or a plug-in's directory.
- `run_writer`: the commit protocol that writes one; `checkpoint`, `manifest`, `trajectory` and
  `committed_table` are its file formats.
- `campaign_directory`: `CampaignFolder`, which reads a campaign.
- `layout`: the names of the files in both kinds of directory.
- `outputs`: the guard that every file named by a user passes; `locks`: locks between processes.
- `tables`: CSV and Parquet files; `versioned_npz`: array files with a format version.
- `workspace`: the partial results from which an interrupted command resumes.
"""
