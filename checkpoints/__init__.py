"""What is stored: checkpoints, the thread index, locks and the record of side effects."""
