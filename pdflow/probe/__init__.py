"""The probe: a model's exact policy in a short 2x2 game, from its plan to its page."""
