"""SurvODE and the other generative models: each step beside its network."""
