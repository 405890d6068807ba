"""What the model files say, and what they depend on."""
