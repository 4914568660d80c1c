"""What a twin reports: each sensor fills one channel."""
