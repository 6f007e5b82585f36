"""A second opinion by meaning: a doubtful message is compared with lessons as sentence embeddings."""
