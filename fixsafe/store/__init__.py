"""The LMDB journal and its indexes."""
