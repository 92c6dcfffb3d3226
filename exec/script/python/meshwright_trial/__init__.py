"""Times the optimizer steps of the user's job, beside their PyTorch. It changes no result."""
