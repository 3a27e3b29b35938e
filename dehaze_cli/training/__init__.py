"""Training and fine-tuning: recipes, data, losses, the loop and the run folder."""
