"""Action-chunking policies and their co-training."""
